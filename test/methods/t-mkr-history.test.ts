import { expect, test } from 'vitest';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { Pass } from '../../models/nn/layer.js';
import { HALF_LIVES, HISTORY_COUNTS, HistoryCounter } from '../../models/ranking/t-mkr/history-features.js';
import { HistoryIndex } from '../../models/ranking/t-mkr/history-index.js';
import { LinkForecaster } from '../../models/ranking/t-mkr/link-forecaster.js';
import { TMkrNetwork } from '../../models/ranking/t-mkr/network.js';
import { GraphTimeline, GraphVocabulary } from '../../models/ranking/t-mkr/timeline.js';
import { mean, range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { computed, facts, near, rankerOf, rankers, recordsOf, runOnRankings } from '../support/rankings.js';

const RELATIONS = 3;

/** `known` holds [subject, relation, object, time], with times that count from 0. */
function countAt(step, known, queries) {
  const items = range(200).map((i) => ({ id: `e${i}` }));
  const vocabulary = new GraphVocabulary({ items, relations: range(RELATIONS).map((i) => `r${i}`) });
  const records = recordsOf(known.map(([subject, relation, object, time]) => ({ subject, relation, object, time })));
  return new HistoryCounter(new HistoryIndex(new GraphTimeline(records, vocabulary)), step).countCandidates(queries);
}

/** Each count straight from its definition, by a filter over all the earlier facts and their inverses. */
function countByDefinition(step, known, { subject, relation }, object) {
  const invert = (r) => (r + RELATIONS) % (2 * RELATIONS);
  const edges = known
    .filter(([, , , t]) => t < step)
    .flatMap(([s, r, o, t]) => [
      { s, r, o, t },
      { s: o, r: invert(r), o: s, t },
    ]);
  const follows = (later, earlier) => {
    const before = edges.filter(({ s, o, t }) => s === later.s && o === later.o && t < later.t);
    return before.some(({ r, t }) => r === earlier && t === Math.max(...before.map((edge) => edge.t)));
  };
  const transition = (earlier) =>
    edges.filter((edge) => edge.r === relation && follows(edge, earlier)).length /
    (edges.filter(({ r }) => r === earlier).length + 5);
  const weights = {
    exact: ({ s, r, o }) => s === subject && r === relation && o === object,
    reverse: ({ s, r, o }) => s === object && r === relation && o === subject,
    pair: ({ s, o }) => s === subject && o === object,
    related: ({ s, r, o }) => s === subject && o === object && transition(r),
    relationObject: ({ r, o }) => r === relation && o === object,
    activity: ({ s }) => s === object,
    queryTotal: ({ s, r }) => s === subject && r === relation,
    subjectTotal: ({ s }) => s === subject,
  };
  return HISTORY_COUNTS.flatMap((name) =>
    HALF_LIVES.map((life) => total(edges.map((edge) => weights[name](edge) * 0.5 ** ((step - edge.t) / life)))),
  );
}

test('the history counts follow their definitions, and read nothing from the step on', () => {
  const random = new SeededRandom(1);
  const drawn = range(60).map((i) => [random.below(6), random.below(RELATIONS), random.below(6), i % 8].join());
  const known = [...new Set(drawn)].map((fact) => fact.split(',').map(Number));
  const queries = [
    { subject: 0, relation: 1 },
    { subject: 2, relation: 4 },
    { subject: 3, relation: 1 },
    { subject: 99, relation: 0 },
  ];
  const rows = countAt(6, known, queries);
  expect(rows.entities.length).toBeGreaterThan(20);
  for (const [i, counts] of rowViews(rows.counts).entries()) {
    const object = i < queries.length ? undefined : rows.entities[i];
    expect([...counts]).toEqual(near(countByDefinition(6, known, queries[rows.queries[i]], object), 4));
  }
});

test('a subject with many partners keeps the one under the relation that is asked, and then the latest', () => {
  const others = range(150).map((i) => [0, 1, 2 + i, i]);
  // These fill the list of the relation's own objects.
  const elsewhere = range(40).map((i) => [199, 0, 155 + i, 149]);
  const { entities } = countAt(150, [[0, 0, 1, 0], ...others, ...elsewhere], [{ subject: 0, relation: 0 }]);
  const partners = entities.slice(1).filter((entity) => entity < 155);
  expect(partners.sort((a, b) => a - b)).toEqual([1, ...range(63).map((i) => 89 + i)]);
});

test.each([true, 'only'])(
  'with historyFeatures: %s, the loss is the cross-entropy of the scores that rank all entities',
  async (historyFeatures) => {
    const changes = { window: 2, align: 0, historyFeatures, negatives: 14 };
    const { options, supplies, weights, within, rank } = await rankerOf('t-mkr', changes);
    const known = facts('a').flatMap((fact) => [fact, { ...fact, time: fact.time + 1 }]);
    const vocabulary = new GraphVocabulary(supplies.catalogue);
    const timeline = new GraphTimeline(recordsOf(known), vocabulary);
    const network = new TMkrNetwork(options, { entities: 14, relations: 2 });
    const batch = await within(async (compute) => {
      const forecaster = new LinkForecaster(network, await compute.load(weights), vocabulary, timeline);
      return forecaster.buildTrainingBatch(3, timeline.snapshots[3], new SeededRandom(1));
    });
    const computeLoss = (traced, trace) => ({ loss: network.loss(traced, new Pass(trace)) });
    const { loss } = await computed(weights, batch, computeLoss, { types: network.inputs.training });

    const asked = known
      .filter(({ time }) => time === timeline.times[3])
      .flatMap(({ subject, relation, object, time }) => [
        { query: { subject, relation, time }, answer: object },
        { query: { object, relation, time }, answer: subject },
      ]);
    const lists = await rank(
      asked.map(({ query }) => query),
      known,
    );
    const losses = lists.map((list, i) => {
      const { score } = list.find(({ id }) => id === asked[i].answer);
      return Math.log(total(list.map((each) => Math.exp(each.score - score))));
    });
    expect(total([...batch.isAnswer.data])).toBeGreaterThanOrEqual(8);
    expect(loss.data[0]).toBeCloseTo(mean(losses), 4);
  },
);

test('with no facts to count, a query still gets every entity', async () => {
  const { rank } = await rankerOf('t-mkr', { historyFeatures: true });
  expect((await rank([{ subject: 'item1', relation: 'pays' }]))[0]).toHaveLength(14);
});

test('a new job has the history features and a full softmax', async () => {
  const { job } = await resolveWrittenJob({ method: 't-mkr' });
  expect(job.model).toMatchObject({ historyFeatures: true, negatives: 16384 });
});

test.each([undefined, true])('model.from continues a model saved with historyFeatures: %s', async (historyFeatures) => {
  const { model } = rankers['t-mkr'].job;
  const first = await runOnRankings({ name: 't-mkr' }, { count: 1, rounds: 1, model: { ...model, historyFeatures } });
  const { job } = await resolveWrittenJob({ method: 't-mkr', model: { ...model, from: first.out } });
  const second = await runOnRankings({ name: 't-mkr' }, { count: 1, rounds: 1, model: job.model });
  expect(Object.keys(second.model).sort()).toEqual(Object.keys(first.model).sort());
  expect('history.fc1.weight' in second.model).toBe(historyFeatures === true);
});
