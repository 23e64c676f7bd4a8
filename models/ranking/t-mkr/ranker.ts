import { sequentialBatches, shuffledBatches } from '../../../datasets/batches.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { filteredRank, MetricAccumulator } from '../../../datasets/ranking/metrics.js';
import { type Fact, filterByKind } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { range, topKIndices } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { float32 } from '../../../shared/tensor/tensor.js';
import { Learner } from '../../training/learner.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../ranker.js';
import { Forecaster } from './forecaster.js';
import { TMkrNetwork } from './network.js';
import { listGraphViews, type TMkrOptions, tMkrSchema } from './options.js';
import { RecurrenceBaseline } from './recurrence-baseline.js';
import { assertChronologicalSplits, GraphTimeline, GraphVocabulary, type Triple } from './timeline.js';

/** The time-aware filter: for each query, all that answer it at the same time. */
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

  // The splits follow each other in time, so a step's window and counts never hold a later split.
  const prepareData = memoize((data: RankingExamples) => {
    const timeline = new GraphTimeline(filterByKind('fact', data.all), vocabulary);
    assertChronologicalSplits(filterByKind('fact', data.all));
    const toSteps = (facts: readonly Fact[]) =>
      [...new Set(facts.map(({ time }) => time))].map((time) => timeline.stepAt(time));
    const [train, test] = [data.train, data.test].map((records) =>
      toSteps(filterByKind('fact', records)).sort((a, b) => a - b),
    );
    const [entityUsage, relationUsage] = [sizes.entities, 2 * sizes.relations].map((rows) =>
      new Float32Array(rows).fill(1),
    );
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
      const batches = train.flatMap((step) => {
        const facts = random.fork('facts', step).shuffled(timeline.snapshots[step]);
        return Array.from(sequentialBatches(facts.length, settings.batchSize), (rows) => ({
          step,
          facts: rows.map((row) => facts[row]),
        }));
      });
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      const forecaster = new Forecaster(network, learner.workspace, vocabulary, timeline);
      const trainStep = learner.step(network.inputs.learning, (batch, pass) => network.loss(batch, pass));
      const steps = settings.steps ?? settings.epochs * batches.length;
      const samplingRandom = random.fork('draws');
      for (const [row] of shuffledBatches(batches.length, 1, steps, random))
        await trainStep(await forecaster.buildTrainingBatch(batches[row].step, batches[row].facts, samplingRandom));
      return { ...(await learner.result()), usage };
    },

    async assess(compute, weights, data) {
      const { timeline, test } = prepareData(data);
      const recurrence = new RecurrenceBaseline(sizes.entities);
      const accumulator = new MetricAccumulator();
      const scoreAll = new Forecaster(network, await compute.load(weights), vocabulary, timeline).createScorer();
      for (const step of range((test.at(-1) ?? -1) + 1)) {
        const queries = withInverses(timeline.snapshots[step]);
        const getAnswers = indexAnswers(test.includes(step) ? queries : []);
        if (test.includes(step)) {
          for await (const { query, scores, kept } of scoreAll(step, queries)) {
            const computeRank = (entityScores: ArrayLike<number>) =>
              filteredRank(entityScores, query.object, getAnswers(query));
            const rank = computeRank(scores);
            const [hits1, hits3, hits10] = [1, 3, 10].map((k) => Number(rank <= k));
            accumulator.add({
              mrr: 1 / rank,
              hits1,
              hits3,
              hits10,
              recurrenceMrr: 1 / computeRank(recurrence.scores(query, step)),
            });
            accumulator.add(Object.fromEntries(listGraphViews(options).map((view, i) => [`kept.${view}`, kept[i]])));
          }
        }
        recurrence.observe(queries, step);
      }
      return accumulator;
    },

    async rank(compute, weights, { queries, context, top }) {
      const timeline = new GraphTimeline(filterByKind('fact', context), vocabulary);
      const parsedQueries = filterByKind('fact', queries).map((fact, place) => ({
        ...parseQuery(fact),
        place,
        step: timeline.stepAt(fact.time),
      }));
      const scoreAll = new Forecaster(network, await compute.load(weights), vocabulary, timeline).createScorer();
      const rankings: Ranked[][] = [];
      for (const step of new Set(parsedQueries.map((query) => query.step)))
        for await (const { query, scores } of scoreAll(
          step,
          parsedQueries.filter((candidate) => candidate.step === step),
        ))
          rankings[query.place] = topKIndices(scores, top).map((row) => ({
            id: catalogue.items[row].id,
            score: scores[row],
          }));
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
  build,
});
