import { shuffledBatches } from '../../../datasets/batches.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { filteredRank, RankingMetricAccumulator } from '../../../datasets/ranking/metrics.js';
import { type Fact, filterByKind, type RankingRecord } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { range, topKIndices } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { float32 } from '../../../shared/tensor/tensor.js';
import { countBatches, Learner } from '../../training/learner.js';
import { inBatches } from '../in-batches.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../ranker.js';
import { LinkForecaster } from './link-forecaster.js';
import { TMkrNetwork } from './network.js';
import { listGraphViews, type TMkrOptions, tMkrSchema } from './options.js';
import { RecurrenceBaseline } from './recurrence-baseline.js';
import { assertChronologicalSplits, GraphTimeline, GraphVocabulary, type Triple } from './timeline.js';

// T-MKR answers (subject, relation, ?, time) from earlier facts of a temporal knowledge graph. Only the paper's
// abstract was available, so the formulas are ours.
//
// 1. Take the last few snapshots before the query (`RecentSnapshotGraph`).
// 2. Score their facts and their nodes (`TMkrNetwork.importance`).
// 3. Prune them twice: once by facts and once by nodes (`RecentSnapshotGraph.selectFacts`).
// 4. Encode each view with the same recurrent graph network (`TMkrNetwork.encode`).
// 5. Merge the views with a gate, and decode the query (`TMkrNetwork.forecast`).
// 6. Train the prediction, and align the views (`TMkrNetwork.loss`).
//
// Covey adds a second term to the score, from counts of earlier facts (`HistoryCounter`, `TMkrNetwork.score`).

/** For the time-aware filter: looks up all the true answers to a query among the facts of one snapshot. */
export function indexAnswers(triples: readonly Triple[]): (query: Triple) => number[] {
  const answers = new Map<string, number[]>();
  for (const { subject, relation, object } of triples)
    answers.set(`${subject} ${relation}`, [...(answers.get(`${subject} ${relation}`) ?? []), object]);
  return ({ subject, relation }) => answers.get(`${subject} ${relation}`) ?? [];
}

function build(options: TMkrOptions, { catalogue }: LoadedRankerAssets): RankerModel {
  const vocabulary = new GraphVocabulary(catalogue);
  const sizes = { entities: vocabulary.entities.size, relations: vocabulary.relations.size };
  const network = new TMkrNetwork(options, sizes);
  const withInverses = (triples: readonly Triple[]) => triples.flatMap((triple) => vocabulary.withInverse(triple));

  // The splits follow each other in time, so a training step's window and counts never include a test fact.
  const prepareData = memoize((data: RankingExamples) => {
    const timeline = new GraphTimeline(filterByKind('fact', data.all), vocabulary);
    assertChronologicalSplits(filterByKind('fact', data.all));
    const toSteps = (records: readonly RankingRecord[]) => {
      const times = new Set(filterByKind('fact', records).map(({ time }) => time));
      return [...times].map((time) => timeline.stepAt(time)).sort((a, b) => a - b);
    };
    const train = toSteps(data.train);
    const test = toSteps(data.test);
    // The server averages each row of the embeddings by these counts, so that a row which one client knows is not diluted.
    const entityUsage = new Float32Array(sizes.entities).fill(1);
    const relationUsage = new Float32Array(2 * sizes.relations).fill(1);
    for (const triple of withInverses(train.flatMap((step) => timeline.snapshots[step]))) {
      entityUsage[triple.subject]++;
      relationUsage[triple.relation]++;
    }
    return {
      timeline,
      train,
      test,
      usage: { 'entity.weight': float32(entityUsage), 'relation.weight': float32(relationUsage) },
    };
  });

  /** A query for the subject is asked with the inverse relation. */
  function parseQuery(fact: Fact) {
    if ((fact.subject === undefined) === (fact.object === undefined))
      throw inputError(`${fact.where}: a query must have either a subject or an object.`);
    const isForward = fact.object === undefined;
    const relation = vocabulary.resolveIndex('relation', fact) + (isForward ? 0 : sizes.relations);
    return { subject: vocabulary.resolveIndex(isForward ? 'subject' : 'object', fact), relation };
  }

  return {
    tensors: network.tensors,
    usage: { 'entity.weight': [sizes.entities], 'relation.weight': [2 * sizes.relations] },
    tallies: [
      'mrr',
      'hits1',
      'hits3',
      'hits10',
      'recurrenceMrr',
      ...listGraphViews(options).map((view) => `kept.${view}`),
    ],
    check: (data) => void prepareData(data),

    async fit(compute, data, fitOptions) {
      const { timeline, train, usage } = prepareData(data);
      const { settings, random } = fitOptions;
      // All the facts of a batch come from one snapshot, so that they share a window.
      const factBatches = train.flatMap((step) => {
        const shuffled = random.fork('facts', step).shuffled(timeline.snapshots[step]);
        return Array.from(inBatches(shuffled, settings.batchSize), (facts) => ({ step, facts }));
      });
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      const forecaster = new LinkForecaster(network, learner.workspace, vocabulary, timeline);
      const samplingRandom = random.fork('draws');
      async function* batches() {
        const steps = countBatches({ ...settings, batchSize: 1 }, factBatches.length);
        for (const [index] of shuffledBatches(factBatches.length, 1, steps, random)) {
          const { step, facts } = factBatches[index];
          yield forecaster.buildTrainingBatch(step, facts, samplingRandom);
        }
      }
      const result = await learner.train({
        inputs: network.inputs.training,
        batches: batches(),
        loss: (batch, pass) => network.loss(batch, pass),
      });
      return { ...result, usage };
    },

    async assess(compute, weights, data) {
      const { timeline, test } = prepareData(data);
      const recurrence = new RecurrenceBaseline(sizes.entities);
      const accumulator = new RankingMetricAccumulator();
      const scoreAll = new LinkForecaster(network, await compute.load(weights), vocabulary, timeline).createScorer();
      for (const step of range((test.at(-1) ?? -1) + 1)) {
        const queries = withInverses(timeline.snapshots[step]);
        if (test.includes(step)) {
          const getAnswers = indexAnswers(queries);
          for await (const { query, scores, keptFractions } of scoreAll(step, queries)) {
            const computeRank = (entityScores: ArrayLike<number>) =>
              filteredRank(entityScores, query.object, getAnswers(query));
            const rank = computeRank(scores);
            accumulator.add({
              mrr: 1 / rank,
              hits1: Number(rank <= 1),
              hits3: Number(rank <= 3),
              hits10: Number(rank <= 10),
              recurrenceMrr: 1 / computeRank(recurrence.scores(query, step)),
            });
            accumulator.add(
              Object.fromEntries(listGraphViews(options).map((view, i) => [`kept.${view}`, keptFractions[i]])),
            );
          }
        }
        recurrence.observe(queries, step);
      }
      return accumulator;
    },

    async rank(compute, weights, { queries, context, top }) {
      const timeline = new GraphTimeline(filterByKind('fact', context), vocabulary);
      const parsedQueries = filterByKind('fact', queries).map((fact, position) => ({
        ...parseQuery(fact),
        position,
        step: timeline.stepAt(fact.time),
      }));
      const scoreAll = new LinkForecaster(network, await compute.load(weights), vocabulary, timeline).createScorer();
      const rankings: Ranked[][] = [];
      for (const step of new Set(parsedQueries.map((query) => query.step))) {
        const stepQueries = parsedQueries.filter((query) => query.step === step);
        for await (const { query, scores } of scoreAll(step, stepQueries))
          rankings[query.position] = topKIndices(scores, top).map((row) => ({
            id: catalogue.items[row].id,
            score: scores[row],
          }));
      }
      return rankings;
    },
  };
}

export default defineRanker({
  name: 't-mkr',
  options: tMkrSchema,
  reads: ['fact'],
  needs: ['catalogue'],
  training: { batchSize: 512, clipNorm: 1, optimizer: { name: 'adam', lr: 1e-3 } },
  // A saved model has the tensors that it has. A job that continues it takes these options from it.
  revisedDefaults: ({ from }) => (from ? {} : { historyFeatures: true, negatives: 2 ** 14 }),
  build,
});
