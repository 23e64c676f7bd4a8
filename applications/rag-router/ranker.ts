import { sequentialBatches } from '../../datasets/batches.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { MetricAccumulator } from '../../datasets/ranking/metrics.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { preRouteSchema } from '../../models/ranking/pre-route/options.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../../models/ranking/ranker.js';
import { StepCache } from '../../models/ranking/step-cache.js';
import { Learner, trainingBatches } from '../../models/training/learner.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { int32Rows } from '../../shared/tensor/rows.js';
import { int32, type Tensors } from '../../shared/tensor/tensor.js';
import { countRouteTokens } from './answering.js';
import { forceRagIfTooLong, type RoutingDecision } from './decision.js';
import { buildRoutingMetadata, parseRoutingQueries, type RoutingQuery } from './metadata.js';
import { type AnswerRoute, formatVerdicts, ROUTES } from './rationale.js';
import { StudentRouter, tokenizeMetadata } from './student.js';
import { type MeasuredQuery, measureRoutes, sampleRationale } from './teacher-labels.js';

const INFERENCE_BATCH_SIZE = 32;
const BEST_OF_COUNTS = [1, 2, 4, 8];
const POLICIES = ['rag', 'lc', 'oracle', 'selfRoute'];

/** With the `chance` that the whole text does better, and the route that the linear probe gives. */
type StudentDecision = RoutingDecision & { chance: number; probed: AnswerRoute };

export interface PreRouteModel extends RankerModel {
  readonly assets: LoadedRankerAssets;
  decide(compute: Compute, weights: Tensors, routingQueries: readonly RoutingQuery[]): Promise<StudentDecision[]>;
}

/** How the router's choice does on one question, beside the other policies. */
function computeQueryMetrics(
  item: MeasuredQuery,
  { route, chance, probed }: StudentDecision,
  options: PreRouteOptions,
) {
  const { scores, ideal, abstained } = item;
  const costs = countRouteTokens(item, options);
  const idealProbability = ideal === 'lc' ? chance : 1 - chance;
  return {
    score: scores[route],
    tokens: costs[route] + tokenizeMetadata(item.metadata).length,
    lcRate: Number(route === 'lc'),
    routeAccuracy: Number(route === ideal),
    probeAccuracy: Number(probed === ideal),
    idealLcRate: Number(ideal === 'lc'),
    ...Object.fromEntries(BEST_OF_COUNTS.map((count) => [`bestOf${count}`, 1 - (1 - idealProbability) ** count])),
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

function build(options: PreRouteOptions, assets: LoadedRankerAssets): PreRouteModel {
  const student = new StudentRouter(options);
  const stepCache = new StepCache();

  // An app's data grows, and a language model is asked about each record only once.
  const measurementCache = new WeakMap<RankingRecord, MeasuredQuery>();
  async function measureAll(records: readonly RankingRecord[], { all }: RankingExamples): Promise<MeasuredQuery[]> {
    const items = [];
    for (const query of parseRoutingQueries(records, all)) {
      items.push(measurementCache.get(query.search) ?? (await measureRoutes(query, options, assets)));
      measurementCache.set(query.search, items[items.length - 1]);
    }
    return items;
  }
  const rationaleCache = new WeakMap<MeasuredQuery, Awaited<ReturnType<typeof sampleRationale>>>();
  async function buildExamples(data: RankingExamples) {
    const examples = [];
    for (const item of await measureAll(data.train, data)) {
      if (!rationaleCache.has(item))
        rationaleCache.set(
          item,
          await sampleRationale(item, options, new SeededRandom(item.question, item.document.id), assets.chat),
        );
      const rationale = rationaleCache.get(item);
      if (rationale) examples.push({ ...item, codes: student.encodeRationale(rationale) });
    }
    return examples;
  }

  const decide: PreRouteModel['decide'] = async (compute, weights, routingQueries) => {
    const run = stepCache.bind(await compute.load(weights));
    const decisions: StudentDecision[] = [];
    for (const rows of sequentialBatches(routingQueries.length, INFERENCE_BATCH_SIZE)) {
      const batchQueries = rows.map((row) => routingQueries[row]);
      const metadata = batchQueries.map((query) => buildRoutingMetadata(query, options));
      for (const [i, { chance, probed, verdicts }] of (await student.decide(run, metadata)).entries()) {
        const useLongContext = Number(chance > options.threshold);
        const reason =
          formatVerdicts(verdicts[useLongContext]) ||
          `The router gives the whole text a chance of ${chance.toFixed(2)} to do better.`;
        decisions.push({
          chance,
          probed,
          ...(forceRagIfTooLong(batchQueries[i], options) ?? { route: ROUTES[useLongContext], reason }),
        });
      }
    }
    return decisions;
  };

  return {
    tensors: student.tensors,
    assets,
    decide,
    tallies: [
      'score',
      'tokens',
      'lcRate',
      'routeAccuracy',
      'probeAccuracy',
      'idealLcRate',
      ...BEST_OF_COUNTS.map((count) => `bestOf${count}`),
      ...POLICIES.flatMap((policy) => [`${policy}Score`, `${policy}Tokens`]),
    ],
    errors: ['score'],
    /** Adds what a router that tosses a coin would score for as many tokens. */
    figures(means) {
      const fraction = Math.min(1, (means.tokens - means.ragTokens) / (means.lcTokens - means.ragTokens));
      return { ...means, randomScore: means.ragScore + fraction * (means.lcScore - means.ragScore) };
    },
    check({ all }) {
      for (const { search } of parseRoutingQueries(all, all))
        if (!search.scores && (search.answer === undefined || !assets.chat))
          throw inputError(
            `${search.where}: it needs the "scores" of both routes, or else an "answer" and a language model at this site.`,
          );
    },

    async fit(compute, data, fitOptions) {
      const examples = await buildExamples(data);
      const learner = await Learner.load(compute, student.tensors, fitOptions);
      const step = learner.stepOnRows(
        (batch, pass) => student.loss(batch, student.encodePrompts(batch, pass), pass),
        student,
      );
      for (const rows of trainingBatches(examples.length, fitOptions)) {
        const batchExamples = rows.map((row) => examples[row]);
        await step({
          ...student.pack(batchExamples.map(({ metadata }) => metadata)),
          ids: int32Rows(batchExamples.map(({ codes }) => [codes])),
          ideal: int32(batchExamples.map(({ ideal }) => ROUTES.indexOf(ideal))),
        });
      }
      return { ...(await learner.result()), size: examples.length };
    },

    async assess(compute, weights, data) {
      const items = await measureAll(data.test, data);
      const accumulator = new MetricAccumulator();
      for (const [i, decision] of (await decide(compute, weights, items)).entries())
        accumulator.add(computeQueryMetrics(items[i], decision, options));
      return accumulator;
    },

    /** The route that it takes comes first. */
    rank: async (compute, weights, { queries, context, top }) =>
      (await decide(compute, weights, parseRoutingQueries(queries, context))).map(({ route, chance }) =>
        [route, ...ROUTES.filter((other) => other !== route)]
          .slice(0, top)
          .map((id) => ({ id, score: id === 'lc' ? chance : 1 - chance })),
      ),
  };
}

export default defineRanker({
  name: 'pre-route',
  options: preRouteSchema,
  reads: ['search', 'paper'],
  needs: [],
  readsText: ({ retrieval }) => retrieval.by === 'encoder',
  training: { batchSize: 16, clipNorm: 1, optimizer: { name: 'adamw', lr: 1e-3 } },
  build,
});
