import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { inBatches } from '../../models/ranking/in-batches.js';
import { InferenceStepCache } from '../../models/ranking/inference-step-cache.js';
import { type PreRouteOptions, preRouteSchema } from '../../models/ranking/pre-route/options.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../../models/ranking/ranker.js';
import { buildBatches, Learner } from '../../models/training/learner.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { int32Rows } from '../../shared/tensor/rows.js';
import { int32, type Tensors } from '../../shared/tensor/tensor.js';
import { forceRagIfTooLong, ROUTES, type StudentDecision } from './decision.js';
import { addRandomBaseline, computeQueryMetrics, METRIC_NAMES } from './evaluation.js';
import { buildRoutingMetadata } from './metadata.js';
import { parseRoutingQueries, type RoutingQuery } from './query.js';
import { formatVerdicts, type Rationale } from './rationale.js';
import { StudentRouter } from './student.js';
import { type MeasuredQuery, measureRoutes, sampleRationale } from './teacher-labels.js';

// Pre-Route (arXiv 2605.10235) decides, before any retrieval, whether a question needs a whole document or only a few
// chunks of it. The paper's student is a pretrained language model; ours is a small transformer.
//
// 1. Score both routes on each training question, to find the ideal one (`measureRoutes`).
// 2. Sample a teacher's rationales from the metadata alone, until one ends in that route (`sampleRationale`).
// 3. Train the student to generate the rationale and the route (`StudentRouter.loss`).
// 4. To serve, take the student's decision, and run only that route (`decide`, below, and `routeQuestions`).

const INFERENCE_BATCH_SIZE = 32;

export interface PreRouteModel extends RankerModel {
  readonly assets: LoadedRankerAssets;
  decide(compute: Compute, weights: Tensors, queries: readonly RoutingQuery[]): Promise<StudentDecision[]>;
}

function build(options: PreRouteOptions, assets: LoadedRankerAssets): PreRouteModel {
  const student = new StudentRouter(options);
  const stepCache = new InferenceStepCache();

  // These are cached by record, so that a language model is asked about each only once, even if an app's data grows.
  const measurementCache = new WeakMap<RankingRecord, MeasuredQuery>();
  const rationaleCache = new WeakMap<RankingRecord, Rationale | undefined>();

  async function measureAll(records: readonly RankingRecord[], { all }: RankingExamples): Promise<MeasuredQuery[]> {
    const measuredQueries = [];
    for (const query of parseRoutingQueries(records, all)) {
      const measured = measurementCache.get(query.search) ?? (await measureRoutes(query, options, assets));
      measurementCache.set(query.search, measured);
      measuredQueries.push(measured);
    }
    return measuredQueries;
  }

  /** The training queries for which the teacher found a rationale. */
  async function buildExamples(data: RankingExamples) {
    const examples = [];
    for (const query of await measureAll(data.train, data)) {
      if (!rationaleCache.has(query.search)) {
        const random = new SeededRandom(query.question, query.document.id);
        rationaleCache.set(query.search, await sampleRationale(query, options, random, assets.chat));
      }
      const rationale = rationaleCache.get(query.search);
      if (rationale) examples.push({ ...query, codes: student.encodeRationale(rationale) });
    }
    return examples;
  }

  const decide: PreRouteModel['decide'] = async (compute, weights, queries) => {
    const run = stepCache.bind(await compute.load(weights));
    const decisions: StudentDecision[] = [];
    for (const batch of inBatches(queries, INFERENCE_BATCH_SIZE)) {
      const metadata = batch.map((query) => buildRoutingMetadata(query, options));
      for (const [i, { lcProbability, probeRoute, verdicts }] of (await student.decide(run, metadata)).entries()) {
        const route = lcProbability > options.threshold ? 'lc' : 'rag';
        const reason =
          formatVerdicts(verdicts[ROUTES.indexOf(route)]) ||
          `The router gives the whole text a chance of ${lcProbability.toFixed(2)} to do better.`;
        const decision = forceRagIfTooLong(batch[i], options) ?? { route, reason };
        decisions.push({ ...decision, lcProbability, probeRoute });
      }
    }
    return decisions;
  };

  return {
    tensors: student.tensors,
    assets,
    decide,
    tallies: METRIC_NAMES,
    errors: ['score'],
    figures: addRandomBaseline,
    check({ all }) {
      for (const { search } of parseRoutingQueries(all, all)) {
        if (!search.scores && (search.answer === undefined || !assets.chat))
          throw inputError(
            `${search.where}: it needs the "scores" of both routes, or else an "answer" and a language model at this site.`,
          );
      }
    },

    async fit(compute, data, fitOptions) {
      const examples = await buildExamples(data);
      const buildBatch = (batch: typeof examples) => ({
        ...student.pack(batch.map(({ metadata }) => metadata)),
        ids: int32Rows(batch.map(({ codes }) => [codes])),
        ideal: int32(batch.map(({ ideal }) => ROUTES.indexOf(ideal))),
      });
      const learner = await Learner.load(compute, student.tensors, fitOptions);
      const result = await learner.train({
        batches: buildBatches(examples, fitOptions, buildBatch),
        loss: (batch, pass) => student.loss(batch, student.encodePrompts(batch, pass), pass),
        cacheKey: student,
      });
      return { ...result, size: examples.length };
    },

    async assess(compute, weights, data) {
      const queries = await measureAll(data.test, data);
      const accumulator = new RankingMetricAccumulator();
      for (const [i, decision] of (await decide(compute, weights, queries)).entries())
        accumulator.add(computeQueryMetrics(queries[i], decision, options));
      return accumulator;
    },

    /** Ranks the two routes. The chosen one comes first, even if it is the less probable. */
    async rank(compute, weights, { queries, context, top }) {
      const decisions = await decide(compute, weights, parseRoutingQueries(queries, context));
      return decisions.map(({ route, lcProbability }) => {
        const routes = [route, ...ROUTES.filter((other) => other !== route)];
        return routes.slice(0, top).map((id) => ({ id, score: id === 'lc' ? lcProbability : 1 - lcProbability }));
      });
    },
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
