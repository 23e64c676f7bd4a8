import { describe, expect, test } from 'vitest';
import { seededInitialWeights, trainable } from '../../models/nn/layer.js';
import { mapValues } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { add, filterByRole, norm, scale, subtract, zipWith } from '../../shared/tensor/weights.js';
import { runMethod } from '../support/methods.js';
import { expectClose } from '../support/tensors.js';

const modelOf = async (...run) => (await runMethod(...run)).model;
const startOf = ({ instance }) => seededInitialWeights(instance.job, instance.model);

test('FedProx with mu = 0, FedAvgM with no momentum, and the first round of SCAFFOLD are FedAvg', async () => {
  const plain = await modelOf('fedavg');
  expect(await modelOf({ name: 'fedprox', mu: 0 })).toEqual(plain);
  expect(await modelOf({ name: 'fedavgm', momentum: 0 })).toEqual(plain);
  expect(await modelOf('scaffold', { rounds: 1 })).toEqual(await modelOf('fedavg', { rounds: 1 }));
});

test("FedProx's second step is pulled back by lr x mu x the first", async () => {
  const steps = (count) => ({
    rounds: 1,
    count: 1,
    train: { steps: count, batchSize: 8, optimizer: { lr: 0.1, momentum: 0 } },
  });
  const one = await runMethod('fedavg', steps(1));
  const two = await modelOf('fedavg', steps(2));
  const pull = scale(trainable(subtract(one.model, startOf(one))), 0.1 * 3);
  expectClose(await modelOf({ name: 'fedprox', mu: 3 }, steps(2)), subtract(two, pull), 1e-6);
});

describe.each([
  ['fedavgm', (d1, d2) => 0.9 * d1 + d2],
  [
    'fedadam',
    (d1, d2) =>
      (0.01 * (0.09 * d1 + 0.1 * d2)) / (Math.sqrt(0.99 * (0.99e-6 + 0.01 * d1 ** 2) + 0.01 * d2 ** 2) + 1e-3),
  ],
  [
    'fedyogi',
    (d1, d2) =>
      (0.01 * (0.09 * d1 + 0.1 * d2)) /
      (Math.sqrt([d1, d2].reduce((v, d) => v - 0.01 * d ** 2 * Math.sign(v - d ** 2), 1e-6)) + 1e-3),
  ],
])('%s', (name, secondStep) => {
  test('steps weights by its formula, and only averages statistics and counters', async () => {
    const { model, traffic } = await runMethod(name, { count: 1 });
    const [d1, d2] = traffic.flatMap(({ up }) => up?.values?.delta ?? []);
    const [, afterFirst] = traffic.flatMap(({ down }) => down?.weights ?? []);
    expectClose(model, add(afterFirst, { ...d2, ...zipWith(trainable(d1), d2, secondStep) }), 1e-5);
    expect(Object.keys(filterByRole(model, 'statistic', 'counter'))).toHaveLength(3);
  });
});

test("SCAFFOLD's server control is the plain mean of its clients', and corrects their steps", async () => {
  // With one full-batch step a round, a control is a gradient.
  const job = { model: 'linear', train: { batchSize: 100, optimizer: { lr: 0.01, momentum: 0 } } };
  const first = await runMethod('scaffold', { ...job, rounds: 1 });
  const { traffic } = await runMethod('scaffold', job);
  const plain = await runMethod('fedavg', job);
  const { control } = traffic.findLast(({ down }) => down?.control).down;
  expectClose(control, scale(add(...first.kept), 0.5), 1e-5);

  const lastDelta = (of) => of.findLast(({ up }) => up?.weight === 20).up.values.delta;
  expectClose(
    lastDelta(traffic),
    subtract(lastDelta(plain.traffic), scale(subtract(control, first.kept[0]), 0.01)),
    1e-6,
  );
  expect(norm(subtract(lastDelta(traffic), lastDelta(plain.traffic)))).toBeGreaterThan(1e-3);
});

test.each(['fedavg', 'fedprox', 'fedavgm', 'fedadam', 'fedyogi', 'scaffold', 'fedper', 'lg-fedavg', 'fedbn'])(
  'under %s a counter stays an integer, and counts batches',
  async (name) => {
    const { model, kept } = await runMethod(name);
    const weights = model ?? kept[0];
    expect(weights['bn1.num_batches_tracked']).toMatchObject({ dtype: 'int32', data: Int32Array.of(6) });
    expect(Math.min(...weights['bn1.running_var'].data)).toBeGreaterThan(0);
  },
);

test.each([
  ['fedper', ['bn1', 'conv1']],
  ['lg-fedavg', ['fc']],
  ['fedbn', ['conv1', 'fc']],
])('under %s only %j travel, and clients score their own models', async (name, shared) => {
  const { traffic, kept, metrics } = await runMethod(name);
  const layers = Object.keys(collectTensors(traffic)).map((path) => path.split('/').at(-1).split('.')[0]);
  expect([...new Set(layers)].sort()).toEqual(shared);
  const roles = mapValues(kept[0], ({ role }) => role === 'private');
  expect(roles).toEqual(mapValues(roles, (_, tensor) => !shared.includes(tensor.split('.')[0])));
  expect(metrics.accuracy - metrics.accuracyWorst).toBeCloseTo(metrics.accuracySpread, 10);
});
