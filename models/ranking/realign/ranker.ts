import { sequentialBatches } from '../../../datasets/batches.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { MetricAccumulator, ndcgAt } from '../../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord } from '../../../datasets/ranking/records.js';
import type { Compute, Workspace } from '../../../kernels/engine.js';
import { inputError } from '../../../shared/errors.js';
import { mean, range, topKIndices, total } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import { float32, int32 } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import { Pass } from '../../nn/layer.js';
import type { SentenceEncoder } from '../../text/encoder.js';
import { type FitResult, Learner, scaleLearningRate, trainingBatches } from '../../training/learner.js';
import { standardizeWithinGroup } from '../../training/policy-gradient.js';
import { defineRanker, type LoadedRankerAssets, type RankerFitOptions, type RankerModel } from '../ranker.js';
import { readStage, referenceWeightsAt, stageTensors } from '../stages.js';
import { isValidList, LIST_LENGTH, listUtility, plackettLuceLogProbs, sampleList } from './lists.js';
import { RealignNetwork } from './network.js';
import type { RealignOptions } from './options.js';
import { realignSchema } from './options.js';
import { type CandidatePool, EXACT_GRADE, featureWidth, type ProductCandidate, ProductIndex } from './product-index.js';

const INFERENCE_BATCH_SIZE = 32;
const UTILITY_TERMS = ['utility', 'relevance', 'satisfaction', 'evidence', 'violation'] as const;

/** How the list that `scores` give does, beside other orders of the same pool. */
function computePoolMetrics(
  { requirements, candidates, gains }: Pick<CandidatePool, 'requirements' | 'candidates' | 'gains'>,
  scores: readonly number[],
) {
  const [list, byBm25, byCosine] = [
    scores,
    candidates.map(({ keywords }) => keywords),
    candidates.map(({ cosine }) => cosine),
  ].map((scoreVector) => topKIndices(scoreVector, LIST_LENGTH));
  const fullRanking = topKIndices(scores, scores.length);
  const byRule = fullRanking.toSorted((a, b) => candidates[a].violation - candidates[b].violation);
  const meanOverTop5 = (order: readonly number[], f: (candidate: ProductCandidate) => number | boolean) =>
    mean(order.slice(0, 5).map((i) => Number(f(candidates[i]))));
  const violationRate = (order: readonly number[]) =>
    requirements.length ? meanOverTop5(order, ({ violation }) => violation) : Number.NaN;
  return {
    ndcg10: ndcgAt(10, list, gains),
    violation5: violationRate(list),
    judgedNdcg10: ndcgAt(
      10,
      fullRanking.filter((i) => candidates[i].grade !== undefined),
      gains,
    ),
    exact5: meanOverTop5(list, ({ grade = 0 }) => grade >= EXACT_GRADE),
    unjudged5: meanOverTop5(list, ({ grade }) => grade === undefined),
    invalid: Number(!isValidList(list, candidates.length)),
    bm25Ndcg10: ndcgAt(10, byBm25, gains),
    bm25Violation5: violationRate(byBm25),
    cosineNdcg10: ndcgAt(10, byCosine, gains),
    cosineViolation5: violationRate(byCosine),
    ruleNdcg10: ndcgAt(10, byRule, gains),
    ruleViolation5: violationRate(byRule),
  };
}

function build(options: RealignOptions, assets: LoadedRankerAssets): RankerModel {
  const encoder = assets.text as SentenceEncoder;
  const network = new RealignNetwork(featureWidth(encoder));
  const tensors = { ...network.scorer.tensors, ...stageTensors };

  const getProductIndex = memoize(
    ({ all }: RankingExamples) => new ProductIndex(filterByKind('product', all), encoder, options),
  );
  async function buildPools(
    productIndex: ProductIndex,
    records: readonly RankingRecord[],
    size?: number,
  ): Promise<CandidatePool[]> {
    const pools = [];
    for (const search of filterByKind('search', records)) pools.push(await productIndex.buildPool(search, size));
    return pools;
  }
  const prepareData = memoize(async (data: RankingExamples) => ({
    train: (await buildPools(getProductIndex(data), data.train)).filter(({ candidates }) => candidates.length > 1),
    test: await buildPools(getProductIndex(data), data.test),
  }));

  function createScorer(workspace: Workspace) {
    const step = workspace.step(network.inputs.pools, (batch, trace) => ({
      scores: network.scores(batch, new Pass(trace)),
    }));
    return async (pools: readonly CandidatePool[]) => {
      const poolScores: number[][] = [];
      for (const rows of sequentialBatches(pools.length, INFERENCE_BATCH_SIZE)) {
        const batchPools = rows.map((row) => pools[row]);
        poolScores.push(
          ...rowViews((await step(network.pack(batchPools))).scores).map((row, i) =>
            [...row].slice(0, batchPools[i].candidates.length),
          ),
        );
      }
      return poolScores;
    };
  }

  async function warmStart(
    compute: Compute,
    pools: readonly CandidatePool[],
    fitOptions: RankerFitOptions,
  ): Promise<FitResult> {
    const learner = await Learner.load(compute, tensors, fitOptions);
    const step = learner.step(network.inputs.warm, (batch, pass) => network.warmLoss(batch, pass));
    for (const rows of trainingBatches(pools.length, fitOptions)) {
      const batchPools = rows.map((row) => pools[row]);
      const packed = network.pack(batchPools);
      const [, maxCandidates] = packed.present.shape;
      const pairs = batchPools.flatMap(({ nearMisses }, query) =>
        nearMisses.map((pair) => pair.map((i) => query * maxCandidates + i)),
      );
      // No input may be empty, so there is always a pair that counts for nothing.
      const [good, near] = range(2).map((side) => int32([0, ...pairs.map((pair) => pair[side])]));
      const targetDistributions = batchPools.map(({ gains }) =>
        range(maxCandidates).map((i) => (gains.get(i) ?? 0) / (total([...gains.values()]) || 1)),
      );
      await step({
        ...packed,
        good,
        near,
        pairShares: float32([0, ...pairs.map(() => options.pairs / pairs.length)]),
        shares: float32(...padRows(targetDistributions)),
      });
    }
    return learner.result();
  }

  async function reinforce(
    compute: Compute,
    pools: readonly CandidatePool[],
    fitOptions: RankerFitOptions,
  ): Promise<FitResult> {
    const learner = await Learner.load(compute, tensors, scaleLearningRate(fitOptions, options.policyRate));
    const step = learner.step(network.inputs.policy, (batch, pass) => network.policyLoss(batch, pass));
    const scoreCurrent = createScorer(learner.workspace);
    const scoreReference = createScorer(await compute.load(referenceWeightsAt('warm', fitOptions.pinned)));
    const listsRandom = fitOptions.random.fork('lists');
    const allUtilities: ReturnType<typeof listUtility>[] = [];
    for (const rows of trainingBatches(pools.length, fitOptions)) {
      const batchPools = rows.map((row) => pools[row]);
      const scores = await scoreCurrent(batchPools);
      const references = await scoreReference(batchPools);
      const samples = batchPools.flatMap((pool, owner) => {
        const lists = range(options.groupSize).map(() => sampleList(scores[owner], listsRandom));
        const utilities = lists.map((list) => listUtility(list, pool, options.utility));
        allUtilities.push(...utilities);
        return standardizeWithinGroup(utilities.map(({ utility }) => utility)).map((advantage, i) => ({
          owner,
          advantage,
          list: lists[i],
        }));
      });
      const padByPosition = (f: (sample: (typeof samples)[number]) => number[]) =>
        padRows(samples.map(f), { atLeast: LIST_LENGTH });
      const batch = {
        ...network.pack(batchPools),
        owners: int32(samples.map(({ owner }) => owner)),
        advantage: float32(samples.map(({ advantage }) => advantage)),
        lists: int32(...padByPosition(({ list }) => list)),
        mask: float32(...padByPosition(({ list }) => list.map(() => 1))),
        old: float32(...padByPosition(({ owner, list }) => plackettLuceLogProbs(scores[owner], list))),
        reference: float32(...padByPosition(({ owner, list }) => plackettLuceLogProbs(references[owner], list))),
      };
      for (let update = 0; update < options.updates; update++) await step(batch);
    }
    return {
      ...(await learner.result()),
      figures: Object.fromEntries(
        UTILITY_TERMS.map((term) => [term, mean(allUtilities.map((terms) => terms[term])) || 0]),
      ),
    };
  }

  return {
    tensors,
    stages: [
      { name: 'warm', rounds: options.warmRounds },
      { name: 'policy', pins: ['warm'], reports: UTILITY_TERMS },
    ],
    tallies: [
      ...Object.keys(computePoolMetrics({ requirements: [], candidates: [], gains: new Map() }, [])),
      'exactViolating',
      'otherViolating',
    ],
    errors: ['ndcg10', 'violation5'],
    check(data) {
      for (const search of filterByKind('search', data.all)) getProductIndex(data).resolveCandidates(search);
    },
    fit: async (compute, data, fitOptions) =>
      (readStage(fitOptions.weights) ? reinforce : warmStart)(compute, (await prepareData(data)).train, fitOptions),

    async assess(compute, weights, data) {
      const { test } = await prepareData(data);
      const accumulator = new MetricAccumulator();
      for (const [i, scores] of (await createScorer(await compute.load(weights))(test)).entries()) {
        accumulator.add(computePoolMetrics(test[i], scores));
        // The verifier gives both the reward and violation5, so it is held against the judges.
        if (test[i].requirements.length) {
          for (const { grade, violation } of test[i].candidates)
            if (grade !== undefined)
              accumulator.add({ [grade >= EXACT_GRADE ? 'exactViolating' : 'otherViolating']: violation });
        }
      }
      return accumulator;
    },

    async rank(compute, weights, { queries, context, top }) {
      const products = filterByKind('product', context);
      if (products.length === 0) throw inputError('There are no products to rank. Give them as the context.');
      const pools = await buildPools(
        new ProductIndex(products, encoder, options),
        queries,
        Math.max(top, options.pool),
      );
      return (await createScorer(await compute.load(weights))(pools)).map((scores, query) =>
        topKIndices(scores, top).map((i) => {
          const { product, marks } = pools[query].candidates[i];
          return { id: product.product, score: scores[i], evidence: marks };
        }),
      );
    },
  };
}

export default defineRanker({
  name: 'realign',
  options: realignSchema,
  reads: ['search'],
  needs: ['encoder'],
  training: { batchSize: 16, optimizer: { name: 'adam', lr: 1e-3 } },
  build,
});
