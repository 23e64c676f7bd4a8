import { inOrder, shuffledBatches } from '../../datasets/batches.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { filteredRank, Tallies, topOf } from '../../datasets/ranking/metrics.js';
import { type Fact, ofKind } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/records.js';
import { float32 } from '../../shared/tensor.js';
import { Learner } from '../common/training.js';
import { type Behaviour, type Ranked, type RankerDefinition, remembered, type Supplies } from '../ranking/ranker.js';
import { Forecaster } from './forecaster.js';
import { Network } from './network.js';
import { type Options, viewsOf } from './options.js';
import { Recurrence } from './recurrence.js';
import { checkOrder, Timeline, type Triple, Vocabulary } from './timeline.js';

/** The time-aware filter: for each query, all that answer it at the same time. */
export function answersAmong(triples: readonly Triple[]): (query: Triple) => number[] {
  const answers = new Map<string, number[]>();
  for (const { subject, relation, object } of triples)
    answers.set(`${subject} ${relation}`, [...(answers.get(`${subject} ${relation}`) ?? []), object]);
  return ({ subject, relation }) => answers.get(`${subject} ${relation}`) ?? [];
}

function build(options: Options, { catalogue }: Supplies): Behaviour {
  const vocabulary = new Vocabulary(catalogue);
  const sizes = { entities: vocabulary.entities.size, relations: vocabulary.relations.size };
  const network = new Network(options, sizes);
  const bothWays = (triples: readonly Triple[]) => triples.flatMap((triple) => vocabulary.withInverse(triple));

  // The splits follow each other in time, so a step's window and counts never hold a later split.
  const prepared = remembered((data: RankingExamples) => {
    const timeline = new Timeline(ofKind('fact', data.all), vocabulary);
    checkOrder(ofKind('fact', data.all));
    const stepsOf = (facts: readonly Fact[]) =>
      [...new Set(facts.map(({ time }) => time))].map((time) => timeline.stepAt(time));
    const [train, test] = [data.train, data.test].map((records) =>
      stepsOf(ofKind('fact', records)).sort((a, b) => a - b),
    );
    const [entity, relation] = [sizes.entities, 2 * sizes.relations].map((rows) => new Float32Array(rows).fill(1));
    for (const triple of bothWays(train.flatMap((step) => timeline.snapshots[step]))) {
      entity[triple.subject]++;
      relation[triple.relation]++;
    }
    return { timeline, train, test, usage: { 'entity.weight': float32(entity), 'relation.weight': float32(relation) } };
  });

  function queryOf(fact: Fact) {
    if ((fact.subject === undefined) === (fact.object === undefined))
      throw inputError(`${fact.where}: a query must have either a subject or an object.`);
    const forward = fact.object === undefined;
    const relation = vocabulary.numberOf('relation', fact) + (forward ? 0 : sizes.relations);
    return { subject: vocabulary.numberOf(forward ? 'subject' : 'object', fact), relation };
  }

  return {
    tensors: network.tensors,
    usage: { 'entity.weight': [sizes.entities], 'relation.weight': [2 * sizes.relations] },
    tallies: ['mrr', 'hits1', 'hits3', 'hits10', 'recurrenceMrr', ...viewsOf(options).map((view) => `kept.${view}`)],
    check: (data) => void prepared(data),

    async fit(compute, data, session) {
      const { timeline, train, usage } = prepared(data);
      const { settings, random } = session;
      const lessons = train.flatMap((step) => {
        const facts = random.fork('facts', step).shuffled(timeline.snapshots[step]);
        return Array.from(inOrder(facts.length, settings.batchSize), (rows) => ({
          step,
          facts: rows.map((row) => facts[row]),
        }));
      });
      const learner = await Learner.load(compute, network.tensors, session);
      const forecaster = new Forecaster(network, learner.workspace, vocabulary, timeline);
      const learn = learner.step(network.inputs.learning, (batch, pass) => network.loss(batch, pass));
      const steps = settings.steps ?? settings.epochs * lessons.length;
      const draws = random.fork('draws');
      for (const [row] of shuffledBatches(lessons.length, 1, steps, random))
        await learn(await forecaster.lesson(lessons[row].step, lessons[row].facts, draws));
      return { ...(await learner.result()), usage };
    },

    async assess(compute, weights, data) {
      const { timeline, test } = prepared(data);
      const recurrence = new Recurrence(sizes.entities);
      const tallies = new Tallies();
      const scoreAll = new Forecaster(network, await compute.load(weights), vocabulary, timeline).scorer();
      for (const step of range((test.at(-1) ?? -1) + 1)) {
        const queries = bothWays(timeline.snapshots[step]);
        const answersTo = answersAmong(test.includes(step) ? queries : []);
        for await (const { query, scores, kept } of test.includes(step) ? scoreAll(step, queries) : []) {
          const rankBy = (all: ArrayLike<number>) => filteredRank(all, query.object, answersTo(query));
          const rank = rankBy(scores);
          const [hits1, hits3, hits10] = [1, 3, 10].map((k) => Number(rank <= k));
          tallies.add({
            mrr: 1 / rank,
            hits1,
            hits3,
            hits10,
            recurrenceMrr: 1 / rankBy(recurrence.scores(query, step)),
          });
          tallies.add(Object.fromEntries(viewsOf(options).map((view, i) => [`kept.${view}`, kept[i]])));
        }
        recurrence.note(queries, step);
      }
      return tallies;
    },

    async rank(compute, weights, { queries, context, top }) {
      const timeline = new Timeline(ofKind('fact', context), vocabulary);
      const asked = ofKind('fact', queries).map((fact, place) => ({
        ...queryOf(fact),
        place,
        step: timeline.stepAt(fact.time),
      }));
      const scoreAll = new Forecaster(network, await compute.load(weights), vocabulary, timeline).scorer();
      const lists: Ranked[][] = [];
      for (const step of new Set(asked.map((query) => query.step)))
        for await (const { query, scores } of scoreAll(
          step,
          asked.filter((each) => each.step === step),
        ))
          lists[query.place] = topOf(scores, top).map((row) => ({ id: catalogue.items[row].id, score: scores[row] }));
      return lists;
    },
  };
}

export default {
  reads: ['fact'],
  needs: ['catalogue'],
  training: { batchSize: 512, clipNorm: 1, optimizer: { name: 'adam', lr: 1e-3 } },
  build,
} satisfies RankerDefinition<Options>;
