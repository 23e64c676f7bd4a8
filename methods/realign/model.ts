import { inOrder } from '../../datasets/batches.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { ndcgAt, Tallies, topOf } from '../../datasets/ranking/metrics.js';
import { ofKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute, Workspace } from '../../kernels/engine.js';
import { padded } from '../../models/language/packing.js';
import { Pass } from '../../models/layer.js';
import type { Encoder } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { mean, range, total } from '../../shared/records.js';
import { float32, int32 } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { atRate, batchesFor, type Fitted, Learner } from '../common/training.js';
import { type Behaviour, type RankerDefinition, remembered, type Session, type Supplies } from '../ranking/ranker.js';
import { pinnedAt, stageIn, stageTensors } from '../ranking/stages.js';
import { withinGroup } from '../rl/advantages.js';
import { drawList, isValid, LENGTH, logProbsOf, utilityOf } from './lists.js';
import { Network } from './network.js';
import type { Options } from './options.js';
import { type Candidate, EXACT, featureWidth, type Pool, Shelf } from './pools.js';

const AT_ONCE = 32;
const TERMS = ['utility', 'relevance', 'satisfaction', 'evidence', 'violation'] as const;

/** How the list that `scores` give does, beside other orders of the same pool. */
function figuresOf(
  { requirements, candidates, gains }: Pick<Pool, 'requirements' | 'candidates' | 'gains'>,
  scores: readonly number[],
) {
  const [list, byWords, byCosine] = [
    scores,
    candidates.map(({ keywords }) => keywords),
    candidates.map(({ cosine }) => cosine),
  ].map((each) => topOf(each, LENGTH));
  const whole = topOf(scores, scores.length);
  const ruled = whole.toSorted((a, b) => candidates[a].violation - candidates[b].violation);
  const inTop = (order: readonly number[], f: (candidate: Candidate) => number | boolean) =>
    mean(order.slice(0, 5).map((i) => Number(f(candidates[i]))));
  const violations = (order: readonly number[]) =>
    requirements.length ? inTop(order, ({ violation }) => violation) : Number.NaN;
  return {
    ndcg10: ndcgAt(10, list, gains),
    violation5: violations(list),
    judgedNdcg10: ndcgAt(
      10,
      whole.filter((i) => candidates[i].grade !== undefined),
      gains,
    ),
    exact5: inTop(list, ({ grade = 0 }) => grade >= EXACT),
    unjudged5: inTop(list, ({ grade }) => grade === undefined),
    invalid: Number(!isValid(list, candidates.length)),
    bm25Ndcg10: ndcgAt(10, byWords, gains),
    bm25Violation5: violations(byWords),
    cosineNdcg10: ndcgAt(10, byCosine, gains),
    cosineViolation5: violations(byCosine),
    ruleNdcg10: ndcgAt(10, ruled, gains),
    ruleViolation5: violations(ruled),
  };
}

function build(options: Options, supplies: Supplies): Behaviour {
  const text = supplies.text as Encoder;
  const network = new Network(featureWidth(text));
  const tensors = { ...network.scorer.tensors, ...stageTensors };

  const shelfOf = remembered(({ all }: RankingExamples) => new Shelf(ofKind('product', all), text, options));
  async function poolsOf(shelf: Shelf, records: readonly RankingRecord[], size?: number): Promise<Pool[]> {
    const pools = [];
    for (const search of ofKind('search', records)) pools.push(await shelf.poolFor(search, size));
    return pools;
  }
  const prepared = remembered(async (data: RankingExamples) => ({
    train: (await poolsOf(shelfOf(data), data.train)).filter(({ candidates }) => candidates.length > 1),
    test: await poolsOf(shelfOf(data), data.test),
  }));

  function scorerOn(workspace: Workspace) {
    const step = workspace.step(network.inputs.pools, (batch, trace) => ({
      scores: network.scores(batch, new Pass(trace)),
    }));
    return async (pools: readonly Pool[]) => {
      const all: number[][] = [];
      for (const rows of inOrder(pools.length, AT_ONCE)) {
        const some = rows.map((row) => pools[row]);
        all.push(
          ...eachRow((await step(network.pack(some))).scores).map((row, i) =>
            [...row].slice(0, some[i].candidates.length),
          ),
        );
      }
      return all;
    };
  }

  async function warmStart(compute: Compute, pools: readonly Pool[], session: Session): Promise<Fitted> {
    const learner = await Learner.load(compute, tensors, session);
    const step = learner.step(network.inputs.warm, (batch, pass) => network.warmLoss(batch, pass));
    for (const rows of batchesFor(pools.length, session)) {
      const some = rows.map((row) => pools[row]);
      const packed = network.pack(some);
      const [, most] = packed.present.shape;
      const pairs = some.flatMap(({ nearMisses }, query) =>
        nearMisses.map((pair) => pair.map((i) => query * most + i)),
      );
      // No input may be empty, so there is always a pair that counts for nothing.
      const [good, near] = range(2).map((side) => int32([0, ...pairs.map((pair) => pair[side])]));
      const shares = some.map(({ gains }) =>
        range(most).map((i) => (gains.get(i) ?? 0) / (total([...gains.values()]) || 1)),
      );
      await step({
        ...packed,
        good,
        near,
        pairShares: float32([0, ...pairs.map(() => options.pairs / pairs.length)]),
        shares: float32(...padded(shares)),
      });
    }
    return learner.result();
  }

  async function reinforce(compute: Compute, pools: readonly Pool[], session: Session): Promise<Fitted> {
    const learner = await Learner.load(compute, tensors, atRate(session, options.policyRate));
    const step = learner.step(network.inputs.policy, (batch, pass) => network.policyLoss(batch, pass));
    const present = scorerOn(learner.workspace);
    const pinned = scorerOn(await compute.load(pinnedAt('warm', session.pinned)));
    const draws = session.random.fork('lists');
    const seen: ReturnType<typeof utilityOf>[] = [];
    for (const rows of batchesFor(pools.length, session)) {
      const some = rows.map((row) => pools[row]);
      const scores = await present(some);
      const references = await pinned(some);
      const drawn = some.flatMap((pool, owner) => {
        const lists = range(options.groupSize).map(() => drawList(scores[owner], draws));
        const worths = lists.map((list) => utilityOf(list, pool, options.utility));
        seen.push(...worths);
        return withinGroup(worths.map(({ utility }) => utility)).map((advantage, i) => ({
          owner,
          advantage,
          list: lists[i],
        }));
      });
      const byPlace = (f: (each: (typeof drawn)[number]) => number[]) => padded(drawn.map(f), { atLeast: LENGTH });
      const batch = {
        ...network.pack(some),
        owners: int32(drawn.map(({ owner }) => owner)),
        advantage: float32(drawn.map(({ advantage }) => advantage)),
        lists: int32(...byPlace(({ list }) => list)),
        mask: float32(...byPlace(({ list }) => list.map(() => 1))),
        old: float32(...byPlace(({ owner, list }) => logProbsOf(scores[owner], list))),
        reference: float32(...byPlace(({ owner, list }) => logProbsOf(references[owner], list))),
      };
      for (let update = 0; update < options.updates; update++) await step(batch);
    }
    return {
      ...(await learner.result()),
      figures: Object.fromEntries(TERMS.map((term) => [term, mean(seen.map((each) => each[term])) || 0])),
    };
  }

  return {
    tensors,
    stages: [
      { name: 'warm', rounds: options.warmRounds },
      { name: 'policy', pins: ['warm'], reports: TERMS },
    ],
    tallies: [
      ...Object.keys(figuresOf({ requirements: [], candidates: [], gains: new Map() }, [])),
      'exactViolating',
      'otherViolating',
    ],
    errors: ['ndcg10', 'violation5'],
    check(data) {
      for (const search of ofKind('search', data.all)) shelfOf(data).namedBy(search);
    },
    fit: async (compute, data, session) =>
      (stageIn(session.weights) ? reinforce : warmStart)(compute, (await prepared(data)).train, session),

    async assess(compute, weights, data) {
      const { test } = await prepared(data);
      const tallies = new Tallies();
      for (const [i, scores] of (await scorerOn(await compute.load(weights))(test)).entries()) {
        tallies.add(figuresOf(test[i], scores));
        // The verifier gives both the reward and violation5, so it is held against the judges.
        for (const { grade, violation } of test[i].requirements.length ? test[i].candidates : [])
          if (grade !== undefined) tallies.add({ [grade >= EXACT ? 'exactViolating' : 'otherViolating']: violation });
      }
      return tallies;
    },

    async rank(compute, weights, { queries, context, top }) {
      const products = ofKind('product', context);
      if (products.length === 0) throw inputError('There are no products to rank. Give them as the context.');
      const pools = await poolsOf(new Shelf(products, text, options), queries, Math.max(top, options.pool));
      return (await scorerOn(await compute.load(weights))(pools)).map((scores, query) =>
        topOf(scores, top).map((i) => {
          const { product, marks } = pools[query].candidates[i];
          return { id: product.product, score: scores[i], evidence: marks };
        }),
      );
    },
  };
}

export default {
  reads: ['search'],
  needs: ['encoder'],
  training: { batchSize: 16, optimizer: { name: 'adam', lr: 1e-3 } },
  build,
} satisfies RankerDefinition<Options>;
