import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadSavedModelAdapter } from '../../domains/node/index.js';
import { resolveJob } from '../../jobs/resolve.js';
import { mapValues } from '../../shared/objects.js';
import { decodeSafetensors, encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { createModel, runExternalSite } from '../support/external-site.js';
import { serveInMemory } from '../support/federation.js';
import { scratch } from '../support/files.js';

const toValues = (tensors) => mapValues(tensors, ({ data }) => [...data]);

const serveExternal = (job = {}, options = {}) =>
  serveInMemory({ rounds: 1, model: 'external', clients: { count: 2 }, ...job }, options);

/** A safetensors file, written here byte by byte. Each entry is a type and a typed array. */
function writeForeignFile(entries) {
  let offset = 0;
  const header = mapValues(entries, ([dtype, values]) => {
    offset += values.byteLength;
    return { dtype, shape: [values.length], data_offsets: [offset - values.byteLength, offset] };
  });
  const json = Buffer.from(JSON.stringify(header));
  const length = Buffer.from(new BigUint64Array([BigInt(json.length)]).buffer);
  const data = Object.values(entries).map(([, values]) => Buffer.from(values.buffer));
  return join(scratch({ 'start.safetensors': Buffer.concat([length, json, ...data]) }), 'start.safetensors');
}

test('the first site by name gives the weights, and changes and metrics are averaged by rows', async () => {
  const server = await serveExternal();
  const accuracy = (mean, rows) => ({ accuracy: { mean, rows } });
  const [askedOfB] = await Promise.all([
    runExternalSite(server, 'b', { model: createModel(50), step: 8, rows: 1, metrics: accuracy(1, 30) }),
    runExternalSite(server, 'a', {
      model: createModel(10),
      step: 1,
      rows: 3,
      metrics: { ...accuracy(0.5, 10), 'val/f1': { mean: 0.25, rows: 10 } },
    }),
  ]);
  const { model, last, modelPath } = await server.finished;
  expect(askedOfB.map(({ task }) => task)).toEqual(['train', 'evaluate']);
  expect(toValues(model)).toEqual({
    'fc.weight': [12.75, 12.75],
    'bn.running_mean': [12.75],
    'bn.num_batches_tracked': [3],
  });
  expect(last.metrics).toEqual({ accuracy: 0.875, 'val/f1': 0.25 });
  expect(last.clientMetrics.b).toEqual({ accuracy: 1, examples: 30 });
  expect(toValues(decodeSafetensors(readFileSync(modelPath)).tensors)).toEqual(toValues(model));

  const adapter = await loadSavedModelAdapter(server.out);
  await expect(adapter.exportOnnx(server.out)).rejects.toThrow('is an external model');
  await expect(adapter.predict(undefined, server.out, {})).rejects.toThrow('is an external model');
});

test("a running variance stays positive under each framework's name for it", async () => {
  const variances = ['bn.running_var', 'bn/moving_variance:0', 'batch_stats/bn/var'];
  const model = Object.fromEntries([...variances, 'params/var'].map((name) => [name, float32([1])]));
  const server = await serveExternal({ clients: { count: 1 } });
  await runExternalSite(server, 'a', { model, step: -3 });
  const values = toValues((await server.finished).model);
  expect(variances.map((name) => values[name])).toEqual([[1], [1], [1]]);
  expect(values['params/var']).toEqual([-2]);
});

test("a resumed run keeps its model and the server's momentum, which leaves statistics and counters alone", async () => {
  const job = { method: { name: 'fedavgm', momentum: 0.5 }, clients: { count: 1 } };
  const first = await serveExternal(job);
  await runExternalSite(first, 'a');
  await first.close();
  const second = await serveExternal({ ...job, rounds: 2 }, { out: first.out });
  const asked = await runExternalSite(second, 'a', { model: createModel(99) });
  expect(asked.map(({ task }) => task)).toEqual(['train', 'evaluate']);
  expect(toValues((await second.finished).model)).toEqual({
    'fc.weight': [2.5, 2.5],
    'bn.running_mean': [2],
    'bn.num_batches_tracked': [2],
  });
});

test.each([
  [{ method: 'fedprox' }, 1],
  [{ method: { name: 'fedbuff', buffer: 3 } }, 1],
  [{ aggregation: 'median' }, 1],
  // Adam's first step is lr * 0.1 / (sqrt(0.99 tau^2 + 0.01) + tau), and Yogi's has tau^2 in place of 0.99 tau^2.
  [{ method: 'fedadam' }, 0.001 / (Math.sqrt(0.99e-6 + 0.01) + 0.001)],
  [{ method: 'fedyogi' }, 0.001 / (Math.sqrt(1e-6 + 0.01) + 0.001)],
])('%j trains an external model', async (job, expected) => {
  const server = await serveExternal({ ...job, clients: { count: 3 } });
  await Promise.all(['a', 'b', 'c'].map((id) => runExternalSite(server, id)));
  const { model, last } = await server.finished;
  expect(model['fc.weight'].data[0]).toBeCloseTo(expected, 8);
  expect(last.metrics).not.toHaveProperty('trainLoss');
});

describe('a file of starting weights', () => {
  test('may have any type that fits float32 or int32', async () => {
    const from = writeForeignFile({
      mask: ['BOOL', Uint8Array.of(0, 1, 1)],
      double: ['F64', Float64Array.of(0.1)],
      half: ['BF16', Uint16Array.of(0x3fc0)],
      small: ['I8', Int8Array.of(-3)],
      long: ['I64', BigInt64Array.of(-7n)],
    });
    const server = await serveExternal({ model: { name: 'external', from }, clients: { count: 1 } });
    const model = {
      mask: int32([0, 0, 0]),
      double: float32([0]),
      half: float32([0]),
      small: int32([0]),
      long: int32([0]),
    };
    const [{ task, weights }] = await runExternalSite(server, 'a', { model });
    expect(task).toBe('train');
    expect(toValues(weights)).toEqual({
      mask: [0, 1, 1],
      double: [Math.fround(0.1)],
      half: [1.5],
      small: [-3],
      long: [-7],
    });
  });

  test.each([
    [{}, 'it has no tensors'],
    [{ z: ['C64', Float64Array.of(1)] }, '"z" has the type C64, which cannot be averaged'],
    [{ seed: ['U32', Uint32Array.of(2 ** 31)] }, '"seed" holds an integer of over 32 bits'],
    [{ mask: ['F32', Float32Array.of(-Infinity)] }, '"mask" holds NaN or infinity'],
    [{ $tensor: ['F32', Float32Array.of(1)] }, 'a tensor cannot be named "$tensor"'],
  ])('is refused if it cannot be averaged (%#)', async (entries, problem) => {
    const model = { name: 'external', from: writeForeignFile(entries) };
    await expect(serveExternal({ model })).rejects.toThrow(problem);
  });

  test('must be the same when the run is resumed', async () => {
    const serveFrom = (value, options) => {
      const from = scratch({ 'model.safetensors': encodeSafetensors(createModel(value)) });
      return serveExternal({ model: { name: 'external', from }, clients: { count: 1 } }, options);
    };
    const first = await serveFrom(1);
    await runExternalSite(first, 'a');
    await first.close();
    await expect(serveFrom(2, { out: first.out })).rejects.toThrow('model.from');
  });
});

test('a site with other tensors is told how they differ, and the run goes on without it', async () => {
  const server = await serveExternal();
  const first = runExternalSite(server, 'a');
  await Promise.race([server.sees({ event: 'joined' }), first]);
  const { 'fc.weight': weight, ...rest } = createModel();
  await expect(runExternalSite(server, 'b', { model: { ...rest, 'module.fc.weight': weight } })).rejects.toThrow(
    'does not fit that of a, which joined first: it lacks "fc.weight", and has "module.fc.weight" in addition.',
  );
  await expect(server.puppet('b').welcomed).rejects.toThrow('Join with the Python package');
  await Promise.all([first, runExternalSite(server, 'b')]);
  await expect(runExternalSite(server, 'c', { model: { ...rest, 'fc.weight': float32([0, 0]) } })).rejects.toThrow(
    'does not fit the run\'s: its "fc.weight" is float32[2], not float32[1, 2].',
  );
});

test.each([
  ['is not declared', { name: 'external', metrics: ['f1'] }, 'accuracy'],
  ["has one of the server's names", 'external', 'epsilon'],
])('a metric that %s is refused', async (_, model, name) => {
  const server = await serveExternal({ model, clients: { count: 1 } });
  await runExternalSite(server, 'a', { metrics: { [name]: { mean: 1, rows: 1 } } });
  expect((await server.finished).last.metrics).toEqual({});
  expect(server.matching({ event: 'refused', task: 'evaluate' })).toHaveLength(1);
});

test.each([
  [{ method: 'scaffold' }, '"scaffold" needs a classifier, not an external model'],
  [{ method: 'local' }, '"local" runs code of its own on each client'],
  [{ method: 'central', clients: { count: 1 } }, '"central" runs code of its own on each client'],
  [{ method: { name: 'fedavg', explore: true } }, 'method.explore'],
  [{ train: { epochs: 3 } }, "train.epochs: an external model's sites decide this themselves"],
  [{ train: { earlyStopping: true } }, 'train.earlyStopping'],
  [{ data: { label: 'y' } }, 'data.label'],
  [{ server: { data: 'test.csv' } }, 'server.data: Covey cannot run an external model'],
  [{ privacy: { dp: { epsilon: 8 } } }, 'model.from: differential privacy needs a file'],
  [{ privacy: { dp: { epsilon: 8, unit: 'record' } } }, 'DP-SGD cannot train an external model'],
])('%j is refused before any site joins', async (job, problem) => {
  await expect(serveExternal(job)).rejects.toThrow(problem);
});

test('a job is the same when a relay or a resumed server resolves it again', async () => {
  const { job } = await resolveJob({ model: { name: 'external', config: { lr: 0.1 }, metrics: ['f1'] } });
  expect((await resolveJob(JSON.parse(JSON.stringify(job)))).job).toEqual(job);
});
