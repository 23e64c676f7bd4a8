import { inOrder } from '../../datasets/batches.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { Tallies } from '../../datasets/ranking/metrics.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random.js';
import { int32, type Tensors } from '../../shared/tensor.js';
import { int32Rows } from '../../shared/tensor-rows.js';
import { batchesFor, Learner } from '../common/training.js';
import type { Behaviour, RankerDefinition, Supplies } from '../ranking/ranker.js';
import { Runner } from '../ranking/steps.js';
import { costsOf } from './answering.js';
import { inWords, ROUTES, type Route } from './guideline.js';
import { type Inquiry, inquiriesIn, metadataOf } from './metadata.js';
import type { Options } from './options.js';
import { type Decision, tooLong } from './routing.js';
import { Student, tokensOf } from './student.js';
import { type Measured, measure, rationaleFor } from './teaching.js';

const AT_ONCE = 32;
const SAMPLES = [1, 2, 4, 8];
const POLICIES = ['rag', 'lc', 'oracle', 'selfRoute'];

/** With the `chance` that the whole text does better, and the route that the linear probe gives. */
type Learnt = Decision & { chance: number; probed: Route };

export interface PreRoute extends Behaviour {
  readonly supplies: Supplies;
  decide(compute: Compute, weights: Tensors, inquiries: readonly Inquiry[]): Promise<Learnt[]>;
}

/** How the router's choice does on one question, beside the other policies. */
function figuresOf(item: Measured, { route, chance, probed }: Learnt, options: Options) {
  const { scores, ideal, abstained } = item;
  const costs = costsOf(item, options);
  const right = ideal === 'lc' ? chance : 1 - chance;
  return {
    score: scores[route],
    tokens: costs[route] + tokensOf(item.metadata).length,
    lcRate: Number(route === 'lc'),
    routeAccuracy: Number(route === ideal),
    probeAccuracy: Number(probed === ideal),
    idealLcRate: Number(ideal === 'lc'),
    ...Object.fromEntries(SAMPLES.map((count) => [`bestOf${count}`, 1 - (1 - right) ** count])),
    ragScore: scores.rag,
    ragTokens: costs.rag,
    lcScore: scores.lc,
    lcTokens: costs.lc,
    oracleScore: scores[ideal],
    oracleTokens: costs[ideal],
    ...(abstained !== undefined && {
      selfRouteScore: scores[abstained ? 'lc' : 'rag'],
      selfRouteTokens: costs.rag + (abstained ? costs.lc : 0),
    }),
  };
}

function build(options: Options, supplies: Supplies): PreRoute {
  const student = new Student(options);
  const runner = new Runner();

  // An app's data grows, and a language model is asked about each record only once.
  const measured = new WeakMap<RankingRecord, Measured>();
  async function measureAll(records: readonly RankingRecord[], { all }: RankingExamples): Promise<Measured[]> {
    const items = [];
    for (const inquiry of inquiriesIn(records, all)) {
      items.push(measured.get(inquiry.search) ?? (await measure(inquiry, options, supplies)));
      measured.set(inquiry.search, items[items.length - 1]);
    }
    return items;
  }
  const taught = new WeakMap<Measured, Awaited<ReturnType<typeof rationaleFor>>>();
  async function lessonsIn(data: RankingExamples) {
    const lessons = [];
    for (const item of await measureAll(data.train, data)) {
      if (!taught.has(item))
        taught.set(
          item,
          await rationaleFor(item, options, new SeededRandom(item.question, item.document.id), supplies.chat),
        );
      const rationale = taught.get(item);
      if (rationale) lessons.push({ ...item, codes: student.codesOf(rationale) });
    }
    return lessons;
  }

  const decide: PreRoute['decide'] = async (compute, weights, inquiries) => {
    const run = runner.on(await compute.load(weights));
    const decisions: Learnt[] = [];
    for (const rows of inOrder(inquiries.length, AT_ONCE)) {
      const some = rows.map((row) => inquiries[row]);
      const metadata = some.map((each) => metadataOf(each, options));
      for (const [i, { chance, probed, verdicts }] of (await student.decide(run, metadata)).entries()) {
        const whole = Number(chance > options.threshold);
        const reason =
          inWords(verdicts[whole]) || `The router gives the whole text a chance of ${chance.toFixed(2)} to do better.`;
        decisions.push({ chance, probed, ...(tooLong(some[i], options) ?? { route: ROUTES[whole], reason }) });
      }
    }
    return decisions;
  };

  return {
    tensors: student.tensors,
    supplies,
    decide,
    tallies: [
      ...['score', 'tokens', 'lcRate', 'routeAccuracy', 'probeAccuracy', 'idealLcRate'],
      ...SAMPLES.map((count) => `bestOf${count}`),
      ...POLICIES.flatMap((policy) => [`${policy}Score`, `${policy}Tokens`]),
    ],
    errors: ['score'],
    /** Adds what a router that tosses a coin would score for as many tokens. */
    figures(means) {
      const share = Math.min(1, (means.tokens - means.ragTokens) / (means.lcTokens - means.ragTokens));
      return { ...means, randomScore: means.ragScore + share * (means.lcScore - means.ragScore) };
    },
    check({ all }) {
      for (const { search } of inquiriesIn(all, all))
        if (!search.scores && (search.answer === undefined || !supplies.chat))
          throw inputError(
            `${search.where}: it needs the "scores" of both routes, or else an "answer" and a language model at this site.`,
          );
    },

    async fit(compute, data, session) {
      const lessons = await lessonsIn(data);
      const learner = await Learner.load(compute, student.tensors, session);
      const step = learner.stepOnRows((batch, pass) => student.loss(batch, student.read(batch, pass), pass), student);
      for (const rows of batchesFor(lessons.length, session)) {
        const some = rows.map((row) => lessons[row]);
        await step({
          ...student.pack(some.map(({ metadata }) => metadata)),
          ids: int32Rows(some.map(({ codes }) => [codes])),
          ideal: int32(some.map(({ ideal }) => ROUTES.indexOf(ideal))),
        });
      }
      return { ...(await learner.result()), size: lessons.length };
    },

    async assess(compute, weights, data) {
      const items = await measureAll(data.test, data);
      const tallies = new Tallies();
      for (const [i, decision] of (await decide(compute, weights, items)).entries())
        tallies.add(figuresOf(items[i], decision, options));
      return tallies;
    },

    /** The route that it takes comes first. */
    rank: async (compute, weights, { queries, context, top }) =>
      (await decide(compute, weights, inquiriesIn(queries, context))).map(({ route, chance }) =>
        [route, ...ROUTES.filter((other) => other !== route)]
          .slice(0, top)
          .map((id) => ({ id, score: id === 'lc' ? chance : 1 - chance })),
      ),
  };
}

export default {
  reads: ['search', 'paper'],
  needs: [],
  readsText: ({ retrieval }) => retrieval.by === 'encoder',
  training: { batchSize: 16, clipNorm: 1, optimizer: { name: 'adamw', lr: 1e-3 } },
  build,
} satisfies RankerDefinition<Options>;
