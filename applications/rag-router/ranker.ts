import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { inBatches } from '../../models/ranking/in-batches.js';
import { InferenceStepCache } from '../../models/ranking/inference-step-cache.js';
import {
  type PreRouteOptions,
  preRouteSchema,
  revisePreRouteDefaults,
} from '../../models/ranking/pre-route/options.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../../models/ranking/ranker.js';
import { buildBatches, Learner } from '../../models/training/learner.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { int32Rows } from '../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../shared/tensor/tensor.js';
import { countRouteTokens } from './answering.js';
import { type AnswerRoute, forceRagIfTooLong, ROUTES, type RoutingDecision, type StudentDecision } from './decision.js';
import { EncoderStudent } from './encoder-student.js';
import { addRandomBaseline, computeQueryMetrics, METRIC_NAMES } from './evaluation.js';
import { type MeasuredQuery, measureRoutes } from './measurement.js';
import { buildRoutingMetadata } from './metadata.js';
import { assertWholeText, parseRoutingQueries, type RoutingQuery } from './query.js';
import { countChoices, formatVerdicts, listRationaleSteps, type Rationale } from './rationale.js';
import { findPassMark } from './scripted-teacher.js';
import { computeStudentLoss, type Student, type StudentPrediction } from './student.js';
import { sampleRationale } from './teacher-labels.js';
import { TransformerStudent } from './transformer-student.js';

// Pre-Route (arXiv 2605.10235) decides, before any retrieval, whether a question needs a whole document or only a few
// chunks of it. The paper's student is a pretrained language model. Ours is a set of heads on a pretrained sentence
// encoder (`EncoderStudent`), or a small transformer (`TransformerStudent`).
//
// 1. Score both routes on each training question, to find the ideal one (`measureRoutes`).
// 2. Sample a teacher's rationales from the metadata alone, until one ends in that route (`sampleRationale`).
// 3. Train the student to give the rationale and the route (`computeStudentLoss`).
// 4. To serve, take the student's decision, and run only that route (`chooseRoute`, below, and `routeQuestions`).
//
// Covey adds a prediction of how much better the whole document scores, and decides by that.

/** `gain.price` is for this many tokens. */
const PRICE_TOKENS = 100_000;
const INFERENCE_BATCH_SIZE = 32;

export interface PreRouteModel extends RankerModel {
  readonly assets: LoadedRankerAssets;
  decide(compute: Compute, weights: Tensors, queries: readonly RoutingQuery[]): Promise<StudentDecision[]>;
}

/** Takes the whole document if its expected gain covers its cost or, with no `gain`, if it is likely enough to be better. */
export function chooseRoute(
  query: RoutingQuery,
  { lcProbability, gain, verdicts }: StudentPrediction,
  options: PreRouteOptions,
): RoutingDecision {
  const explain = (route: AnswerRoute) => formatVerdicts(verdicts[ROUTES.indexOf(route)], listRationaleSteps(options));
  if (!options.gain || gain === undefined) {
    const route = lcProbability > options.threshold ? 'lc' : 'rag';
    const reason = `The router gives the whole text a chance of ${lcProbability.toFixed(2)} to do better.`;
    return { route, reason: explain(route) || reason };
  }
  const { rag, lc } = countRouteTokens(query, options);
  const route = gain > options.gain.margin + (options.gain.price * (lc - rag)) / PRICE_TOKENS ? 'lc' : 'rag';
  const estimate = `The whole text should change the score by ${gain.toFixed(2)}, for ${lc - rag} more tokens.`;
  return { route, reason: `${explain(route)} ${estimate}`.trim() };
}

function createStudent(options: PreRouteOptions, { text }: LoadedRankerAssets): Student {
  if (options.student !== 'encoder') return new TransformerStudent(options);
  if (!text) throw inputError('model.student: the model in model.from has no encoder. Leave one of the two out.');
  return new EncoderStudent(options, text);
}

function build(options: PreRouteOptions, assets: LoadedRankerAssets): PreRouteModel {
  const student = createStudent(options, assets);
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

  const encodeRationale = ({ verdicts, route }: Rationale) => [
    ...(options.rationales ? verdicts : []),
    ROUTES.indexOf(route),
  ];

  /** The training queries for which the teacher found a rationale or, if the student predicts the gain, all of them. */
  async function buildExamples(data: RankingExamples) {
    const queries = await measureAll(data.train, data);
    const passMark = findPassMark(queries);
    const examples = [];
    for (const query of queries) {
      if (!rationaleCache.has(query.search)) {
        const random = new SeededRandom(query.question, query.document.id);
        rationaleCache.set(query.search, await sampleRationale({ ...query, passMark }, options, random, assets.chat));
      }
      const rationale = rationaleCache.get(query.search);
      if (rationale || options.gain) examples.push({ ...query, codes: rationale && encodeRationale(rationale) });
    }
    return examples;
  }

  const decide: PreRouteModel['decide'] = async (compute, weights, queries) => {
    const run = stepCache.bind(await compute.load(weights));
    const decisions: StudentDecision[] = [];
    for (const batch of inBatches(queries, INFERENCE_BATCH_SIZE)) {
      const metadata = batch.map((query) => buildRoutingMetadata(query, options));
      for (const [i, prediction] of (await student.predict(run, metadata)).entries()) {
        const { lcProbability, probeRoute } = prediction;
        const decision = forceRagIfTooLong(batch[i], options) ?? chooseRoute(batch[i], prediction, options);
        decisions.push({ ...decision, lcProbability, probeRoute, routerTokens: student.countTokens(metadata[i]) });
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
      for (const { search, document } of parseRoutingQueries(all, all)) {
        if (!search.scores) assertWholeText(document);
        if (!search.scores && (search.answer === undefined || !assets.chat))
          throw inputError(
            `${search.where}: it needs the "scores" of both routes, or else an "answer" and a language model at this site.`,
          );
      }
    },

    async fit(compute, data, fitOptions) {
      const examples = await buildExamples(data);
      const noCodes = countChoices(options).fill(0);
      const buildBatch = async (batch: typeof examples) => ({
        ...(await student.pack(batch.map(({ metadata }) => metadata))),
        ids: int32Rows(batch.map(({ codes = noCodes }) => [codes])),
        ideal: int32(batch.map(({ ideal }) => ROUTES.indexOf(ideal))),
        ...(options.gain && {
          gain: float32(batch.map(({ scores }) => scores.lc - scores.rag)),
          hasRationale: float32(batch.map(({ codes }) => Number(codes !== undefined))),
        }),
      });
      const learner = await Learner.load(compute, student.tensors, fitOptions);
      const result = await learner.train({
        batches: buildBatches(examples, fitOptions, buildBatch),
        loss: (batch, pass) => computeStudentLoss(student, batch, pass),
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
  readsText: ({ student, retrieval }) => student === 'encoder' || retrieval.by === 'encoder',
  revisedDefaults: revisePreRouteDefaults,
  training: { batchSize: 16, clipNorm: 1, optimizer: { name: 'adamw', lr: 1e-3 } },
  build,
});
