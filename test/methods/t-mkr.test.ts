import { expect, test } from 'vitest';
import { filteredRank } from '../../datasets/ranking/metrics.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { Pass, traceVariables } from '../../models/nn/layer.js';
import { LinkForecaster } from '../../models/ranking/t-mkr/link-forecaster.js';
import { TMkrNetwork } from '../../models/ranking/t-mkr/network.js';
import { indexAnswers } from '../../models/ranking/t-mkr/ranker.js';
import { RecurrenceBaseline } from '../../models/ranking/t-mkr/recurrence-baseline.js';
import { assertChronologicalSplits, GraphTimeline, GraphVocabulary } from '../../models/ranking/t-mkr/timeline.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot } from '../../shared/tensor/rows.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { computed, facts, near, rankerOf, recordsOf } from '../support/rankings.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const known = facts('a');
const query = { subject: 'item1', relation: 'meets', time: 987004 };

/** The network, and what it is given to learn the fourth snapshot. */
async function prepareBatch(changes) {
  const { options, supplies, weights, within } = await rankerOf('t-mkr', { window: 3, width: 8, ...changes });
  const vocabulary = new GraphVocabulary(supplies.catalogue);
  const network = new TMkrNetwork(options, { entities: 14, relations: 2 });
  const timeline = new GraphTimeline(recordsOf(known), vocabulary);
  return within(async (compute) => {
    const forecaster = new LinkForecaster(network, await compute.load(weights), vocabulary, timeline);
    const inputs = await forecaster.buildTrainingBatch(3, timeline.snapshots[3], new SeededRandom(1));
    const run = (body, given = weights) =>
      computed(given, inputs, (batch, trace) => body(batch, new Pass(trace)), { types: network.inputs.training });
    return { ...(await forecaster.pruneHistory(3)), network, weights, run };
  });
}

test('a forecast depends on earlier facts, and on no later fact or other query', async () => {
  const { rank } = await rankerOf('t-mkr', { window: 3 });
  const edited = (from, to) =>
    known.map((fact) => (fact.time >= from && fact.time < to ? { ...fact, object: 'item1' } : fact));
  const [plain] = await rank([query], known);
  const [beside] = await rank([query, { ...query, subject: 'item2' }], edited(query.time, Infinity));
  expect(beside).toEqual(plain.map(({ id, score }) => ({ id, score: near(score, 6) })));
  expect((await rank([query], edited(query.time - 1, query.time)))[0]).not.toEqual(plain);
});

test('the edge view keeps its share of facts with their inverses, and the node view none that touch a dropped node', async () => {
  const { window, kept, inputs, network, run } = await prepareBatch();
  const edges = [1, 2, 3].flatMap((age) => [...inputs[`edges.${age}.relations`].data]);
  expect(window.facts.length).toBe(12);
  expect(kept[0].length).toBe(9);
  expect(edges.length).toBe(18);
  expect(edges.filter((relation) => relation >= 2).length).toBe(9);
  const { importance } = await run((batch, pass) => ({ importance: network.importance('nodes', batch, pass) }));
  const threshold = importance.data.toSorted().at(-Math.ceil(0.8 * window.nodes.length));
  const stays = ({ subject, object }) => Math.min(importance.data[subject], importance.data[object]) >= threshold;
  expect(kept[1].map((place) => window.facts[place])).toEqual(window.facts.filter(stays));
  expect(kept[1].length).toBeLessThan(12);
});

test('with nothing pruned and no weights on edges, both views and their blend are one encoding', async () => {
  const { network, run } = await prepareBatch({ pruning: 'none' });
  const { edges, nodes, blend } = await run((batch, pass) => {
    const { views, entities } = network.forecast(batch, pass);
    return { edges: views[0], nodes: views[1], blend: entities.gather(pass.trace.iota(views[0].shape[0])) };
  });
  expectClose({ nodes, blend }, { nodes: edges, blend: edges }, 1e-6);
});

test('the prediction loss alone reaches both scorers, as finite differences do', async () => {
  const { network, weights, run } = await prepareBatch({ align: 0 });
  const weightGradients = await run((batch, pass) =>
    gradients(network.loss(batch, pass), traceVariables(pass.trace, weights)),
  );
  for (const name of ['edges.scorer.fc2.weight', 'nodes.scorer.fc2.weight', 'edges.decay']) {
    const { shape, data } = weights[name];
    const step = 0.02;
    const direction = randomTensor(shape, name).data.map(
      (value, i) => Math.abs(value) * Math.sign(weightGradients[name].data[i]),
    );
    const lossAt = async (by) => {
      const moved = {
        ...weights,
        [name]: float32(
          data.map((value, i) => value + by * direction[i]),
          shape,
        ),
      };
      return (await run((batch, pass) => ({ loss: network.loss(batch, pass) }), moved)).loss.data[0];
    };
    const derivative = dot(direction, weightGradients[name].data);
    expect(derivative, name).toBeGreaterThan(1e-4);
    expect(((await lossAt(step)) - (await lossAt(-step))) / (2 * step) / derivative, name).toBeCloseTo(1, 1);
  }
});

test('the filter takes out only other answers to the same query, and ties share their ranks', () => {
  const triples = [
    [0, 0, 1],
    [0, 0, 2],
    [0, 1, 3],
    [4, 0, 4],
  ].map(([subject, relation, object]) => ({ subject, relation, object }));
  const others = indexAnswers(triples)(triples[0]);
  expect(others).toEqual([1, 2]);
  expect(filteredRank([0, 1, 5, 5, 5], 1, others)).toBe(3);
  expect(filteredRank(Array(8).fill(3), 1, others)).toBe(4);
});

test("recurrence prefers recent answers, and then the relation's usual ones", () => {
  const recurrence = new RecurrenceBaseline(4);
  recurrence.observe([{ subject: 0, relation: 0, object: 1 }], 0);
  recurrence.observe(
    [2, 3].map((object) => ({ subject: object - 2, relation: 0, object })),
    7,
  );
  const scores = recurrence.scores({ subject: 0, relation: 0 }, 14);
  expect([...scores]).toEqual(near([0, 0.25, 0.5, 0]));
  expect(scores[3]).toBeGreaterThan(scores[0]);
});

test('splits that overlap in time, and unknown names, are refused; no history is no error', async () => {
  expect(() => assertChronologicalSplits(recordsOf(known.with(0, { ...known[0], split: 'test' })))).toThrow(
    /line 1: this test fact is no later than line 16/,
  );
  const { rank } = await rankerOf('t-mkr');
  expect((await rank([{ object: 'item1', relation: 'pays' }]))[0]).toHaveLength(14);
  expect(await rank([{ subject: 1, relation: 0 }])).toEqual(await rank([{ subject: 'item1', relation: 'meets' }]));
  await expect(rank([{ ...query, subject: 'Mars' }])).rejects.toThrow('line 1: its subject "Mars" is not in');
  await expect(rank([{ ...query, object: 'item2' }])).rejects.toThrow('either a subject or an object');
});
