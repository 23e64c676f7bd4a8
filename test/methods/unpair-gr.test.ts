import { expect, test } from 'vitest';
import { createRankingDataset } from '../../datasets/ranking/dataset.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { resetDeadCodes } from '../../methods/ranking/unpair-gr/tokenizer-training.js';
import { initialWeights, Pass, traceVariables } from '../../models/nn/layer.js';
import { ItemTokenizer, jensenShannon, reliabilityWeights } from '../../models/ranking/unpair-gr/tokenizer.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { serveInMemory } from '../support/federation.js';
import { finish } from '../support/methods.js';
import {
  computed,
  impressions,
  listings,
  near,
  rankerOf,
  rankingJob,
  recordsOf,
  runOnRankings,
} from '../support/rankings.js';
import { randomTensor } from '../support/tensors.js';

test('a sure view outweighs a doubtful one, and identical views weigh alike and are consistent', async () => {
  const [sure, doubtful] = [
    [1, 0, 0, 0],
    [0.25, 0.25, 0.25, 0.25],
  ].map((row) => float32([...row, ...row], [1, 2, 4]));
  const found = await computed({}, { sure, doubtful }, (given) => {
    const [text, image] = reliabilityWeights([given.sure, given.doubtful]);
    const [same] = reliabilityWeights([given.doubtful, given.doubtful]);
    return {
      text,
      image,
      same,
      none: jensenShannon(given.sure, given.sure),
      some: jensenShannon(given.sure, given.doubtful),
    };
  });
  expect(found.text.data[0]).toBeCloseTo(0.9524, 4);
  expect(found.image.data[0]).toBeCloseTo(0.0476, 4);
  expect(found.same.data[0]).toBeCloseTo(0.5, 4);
  expect(found.none.data[0]).toBeCloseTo(0, 4);
  expect(found.some.data[0]).toBeCloseTo(0.3804, 4);
});

test("a batch with one view teaches the trunk and the codebooks, and none of the other view's layers", async () => {
  const tokenizer = new ItemTokenizer((await rankerOf('unpair-gr')).options, [3, 5]);
  const variables = {
    ...initialWeights(tokenizer.tensors, new SeededRandom(1)),
    share: float32([0.5], []),
    pooled: float32(range(10).fill(0.2)),
  };
  const batch = {
    view0: randomTensor([4, 3], 'text'),
    view1: randomTensor([4, 5], 'image'),
    has: float32([1, 0, 1, 0, 1, 0, 1, 0], [4, 2]),
  };
  const weightGradients = await computed(variables, batch, (given, trace) =>
    gradients(tokenizer.loss(given, new Pass(trace)), traceVariables(trace, tokenizer.tensors)),
  );
  const trained = Object.keys(weightGradients).filter((name) => weightGradients[name].data.some(Boolean));
  expect(new Set(trained.map((name) => name.split('.')[1]))).toEqual(new Set(['trunk', 'codebooks', 'view0']));
});

test("a code that lies idle for a third round becomes a near copy of its level's busiest", () => {
  const before = float32([1, 1, 5, 5, 9, 9, 20, 20], [4, 2]);
  const { codebooks, idle } = resetDeadCodes(before, [0, 7, 3, 0], [1, 2, 0, 2], 2, new SeededRandom(1));
  expect(idle).toEqual([2, 0, 0, 0]);
  const isNearBusiest = [...codebooks.data].map((value) => Math.abs(value - 9) < 2);
  expect(isNearBusiest.slice(0, 4), 'the first level').toEqual([false, false, false, false]);
  expect(isNearBusiest.slice(4), 'the second level').toEqual([true, true, true, true]);
  expect(codebooks.data[6]).not.toBe(9);
});

const method = { name: 'unpair-gr', tokenizer: { rounds: 1, epochs: 2, clusterPasses: 2 } };

test('shops send sums, changes and claims to IDs, and no text, feature or history', async () => {
  const { traffic, model } = await runOnRankings(method);
  const replies = traffic.flatMap(({ up }) => up?.values ?? []);
  const numbers = (reply) => Object.keys(reply).filter((name) => typeof reply[name] !== 'number');
  expect(new Set(replies.flatMap(numbers))).toEqual(new Set(['of', 'around', 'delta', 'usage', 'use', 'claims']));
  expect(JSON.stringify(traffic)).not.toContain('secret');
  // Features are scaled to about ±1 before any use, and 14 items would show as 14 rows.
  expect(
    Object.values(collectTensors(replies)).filter(
      ({ shape, data }) => shape[0] === 14 || data.some((x) => Math.abs(Math.abs(x) - 98.75) < 0.05),
    ),
  ).toEqual([]);
  const counts = replies.flatMap(({ around }) => [...(around?.counts.data ?? [])]).filter(Boolean);
  expect(counts.length).toBeGreaterThan(0);
  expect(Math.min(...counts)).toBeGreaterThanOrEqual(5);
  expect(new Set(rowViews(model.ids).map(String)).size).toBe(14);
  expect(Math.min(...model.ids.data)).toBe(0);
});

test("shops with only one view or only histories take part, and a view's layers move by those that have it", async () => {
  const only = (view) =>
    listings('a')
      .filter(({ views }) => views[view])
      .map(({ item, views }) => ({ item, views: { [view]: views[view] } }));
  const run = async (held, rounds) => {
    const server = await serveInMemory({ ...rankingJob('unpair-gr', 3), method, rounds });
    return finish(
      server,
      Object.fromEntries(
        held.map((own, i) => ['abc'[i], { data: { train: createRankingDataset('the records', recordsOf(own)) } }]),
      ),
    );
  };
  const { traffic, model, metrics } = await run([only('text'), only('image'), impressions('c')], 2);
  const name = 'tokenizer.view0.input.hidden.bias';
  const [{ weights }] = traffic.flatMap(({ down }) => (down?.items === undefined ? [] : down));
  const senders = traffic.flatMap(({ up }) => (up?.values?.use && up.values.usage[name].data[0] ? up.values : []));
  expect(senders).toHaveLength(1);
  const [{ delta, usage }] = senders;
  expect([...model[name].data]).toEqual(
    near([...weights[name].data].map((value, i) => value + delta[name].data[i] / usage[name].data[0])),
  );
  expect(Math.min(...model.ids.data)).toBe(0);
  expect(metrics.hr10).toBeGreaterThanOrEqual(0);
});

test('it explains a view of the wrong size, and a model that has no IDs yet', async () => {
  const { model, data, rank } = await rankerOf('unpair-gr');
  expect(() => model.check({ ...data, all: recordsOf([{ item: 'item1', views: { image: [1, 2] } }]) })).toThrow(
    'line 1: its "image" must be 5 numbers.',
  );
  await expect(rank([{ history: [] }])).rejects.toThrow('no semantic IDs yet');
});
