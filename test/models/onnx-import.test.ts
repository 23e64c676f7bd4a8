import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { importOnnx, operators } from '../../models/classifiers/onnx/import.js';
import { loadOnnx } from '../../models/classifiers/onnx/node/load.js';
import { networkToLayer } from '../../models/classifiers/traced-network.js';
import { Pass } from '../../models/nn/layer.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues } from '../../shared/objects.js';
import { asBytes, float32 } from '../../shared/tensor/tensor.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { expectLikePyTorch } from './onnx-oracle.js';

const fixture = (name) => packagePath('test', 'fixtures', 'onnx', name);
const N = symbolic('n');

/** A file with the input `x`, whose output `build` makes. */
function fileOf(build, shape = [N, 4]) {
  const model = new OnnxModelBuilder();
  model.output('y', build(model, model.input('x', 'float32', shape)), 'float32', []);
  return model.encode().bytes;
}

const refusal = (message) => expect.objectContaining({ code: 'input', message: expect.stringMatching(message) });

describe.each(fastBackends)('on %s', (backend) => {
  // Compiling for a software driver takes seconds a model, so the slow tests have the rest.
  const all = 'mlp cnn encoder masked token signal windows lstm forecaster unet resampler indexer modern bert frozen';
  const names = backend === 'cpu' ? all.split(' ') : ['mlp'];

  test.each(names)("%s has PyTorch's state dict, outputs, gradients and statistics", async (name) => {
    await expectLikePyTorch(backend, await loadOnnx(fixture(`${name}.onnx`)), fixture(`${name}.safetensors`));
  });
});

test.each(['windows', 'unet'])(
  '%s is stored in format 1 unless the job asks for 2, which gives the same results',
  async (name) => {
    const composed = await loadOnnx(fixture(`${name}.onnx`));
    expect(composed.network.format).toBe(1);
    expect(composed.notes).toContainEqual(expect.stringContaining('model.networkFormat'));
    const direct = await loadOnnx(fixture(`${name}.onnx`), { format: 2 });
    expect(direct.network.format).toBe(2);
    await expectLikePyTorch('cpu', direct, fixture(`${name}.safetensors`));
  },
);

test.each([
  ['sequences', [6], [6], [12]],
  ['images', [3, 4, 4], [1, 4, 4], [4, 4, 4]],
  ['an image and a number', [1, 2, 2], [], [5]],
])('several inputs, such as %s, are joined into one example', (_, first, second, joined) => {
  const flatten = (m, x) => m.node('Flatten', [x]);
  const join = (m, x) =>
    m.node('Concat', [flatten(m, m.input('z', 'float32', [N, ...second])), flatten(m, x)], { axis: 1 });
  const { network, notes } = importOnnx(fileOf(join, [N, ...first]));
  expect(network.input).toEqual(joined);
  expect(notes).toContainEqual(expect.stringMatching(/2 inputs.* \d+ for "x", then \d+ for "z"/));
});

test.each([
  ['volume.onnx', 'cannot train: Det in "1.1" (Volume).'],
  ['volume.legacy.onnx', 'cannot train: Det in "1.1".'],
])('the refusal of %s names the module', (name, message) => expect(loadOnnx(fixture(name))).rejects.toThrow(message));

test('tensors get their roles', async () => {
  const { weights } = await loadOnnx(fixture('signal.onnx'));
  expect(mapValues(weights, ({ role }) => role)).toMatchObject({
    scale: 'frozen',
    'norm.weight': 'trainable',
    'norm.running_var': 'statistic',
    'norm.num_batches_tracked': 'counter',
  });
});

test('dropout acts at its rate, in training only, and its absence is noted', async () => {
  const { network, weights, notes } = await loadOnnx(fixture('dropout.onnx'));
  const ones = (shape) => float32(new Float32Array(shape.reduce((a, b) => a * b)).fill(1), shape);
  const x = float32(new Float32Array(4000), [1000, 4]);
  // Each output is then the sum of 16 ones that have been through dropout, so its variance tells the rate.
  const counting = { ...weights, '0.bias': ones([16]), '2.weight': ones([3, 16]), '2.bias': float32([0, 0, 0]) };
  const { kept, all } = await (await engineOf('cpu')).scope(async (compute) =>
    (await compute.load(counting)).step({ x }, (inputs, trace) => ({
      kept: networkToLayer(network)
        .forward(inputs.x, new Pass(trace, trace.constant(1, 'int32')))
        .variance(),
      all: networkToLayer(network).forward(inputs.x, new Pass(trace)).variance(),
    }))({ x }),
  );
  expect(kept.data[0] / ((16 * 0.25) / 0.75)).toBeCloseTo(1, 0.7);
  expect(all.data[0]).toBe(0);
  expect(notes).not.toContainEqual(expect.stringContaining('dropout'));
  expect((await loadOnnx(fixture('mlp.onnx'))).notes).toContainEqual(expect.stringContaining('model.train()'));
});

test('Dropout2d drops whole channels of single examples, in training only', async () => {
  const { network, weights } = await loadOnnx(fixture('channels.onnx'));
  const x = float32(new Float32Array(4000), [1000, 1, 2, 2]);
  const { masks } = await (await engineOf('cpu')).scope(async (compute) =>
    (await compute.load(weights)).step({ x }, (inputs, trace) => {
      const [trained, plain] = [trace.constant(1, 'int32'), undefined].map((seed) =>
        networkToLayer(network).forward(inputs.x, new Pass(trace, seed)),
      );
      return { masks: trained.div(plain).mul(0.75) };
    })({ x }),
  );
  const channels = range(3000).map((i) =>
    Array.from(masks.data.subarray(4 * i, 4 * i + 4), (value) => +value.toFixed(4) + 0).join(''),
  );
  expect(new Set(channels)).toEqual(new Set(['0000', '1111']));
  expect(channels.filter((channel) => channel === '0000').length / 3000).toBeCloseTo(0.25, 1.3);
});

test.each(['cnn.plain.onnx', 'cnn.legacy-plain.onnx'])(
  '%s, with BatchNorm folded, is refused with the remedy',
  (name) => expect(loadOnnx(fixture(name))).rejects.toEqual(refusal(/\.onnx: .*BatchNorm.*optimize=False/s)),
);

test.each([
  ['text', new TextEncoder().encode('label,a,b\n1,2,3\n'), /not an ONNX model/],
  ['nothing', new Uint8Array(), /not an ONNX model/],
  ['half of a model', readFileSync(fixture('cnn.onnx')).subarray(0, 5000), /cut short/],
  [
    'unsupported operators',
    fileOf((m, x) => m.node('STFT', [m.node('a.b.Own', [m.node('Det', [x])])])),
    /: Det; STFT; a\.b\.Own\./,
  ],
  [
    'an input without a batch',
    fileOf((m, x) => m.node('Add', [x, m.input('mask', 'float32', [4])])),
    /"x" and "mask" differ/,
  ],
  [
    'an equation that does not fit',
    fileOf((m, x) => m.node('Einsum', [x], { equation: 'abc->a' })),
    /"abc->a" does not fit \[batch, 4\]/,
  ],
  [
    'a fixed batch that is indexed',
    fileOf((m, x) => m.node('GatherElements', [x, m.tensor('int64', [2, 1], [1, 0], '0')]), [2, 4]),
    /batch size may be fixed/,
  ],
  ['a dynamic length', fileOf((m, x) => m.node('Relu', [x]), [N, symbolic('t')]), /\[dynamic, dynamic\]/],
  [
    'an output with the batch last',
    fileOf((m, x) => m.node('Transpose', [x]), [N, 2, 2]),
    /gives float32\[2, 2, batch\]/,
  ],
  [
    'an absurd tensor',
    fileOf((m, x) => m.node('Add', [x, m.external('bias', 'float32', [1e6, 1e6], 'w', 0)])),
    /"bias" claims/,
  ],
  [
    'a tensor of unknown role',
    fileOf((m, x) => m.node('Add', [x, m.tensor('float32', [1], [2], 'mean')])),
    /role of "mean"/,
  ],
  [
    'a fixed batch that is mixed',
    fileOf((m, x) => m.node('Softmax', [x], { axis: 0 }), [1, 4]),
    /batches of exactly 1/,
  ],
])('a file with %s is refused', (_, bytes, message) => expect(() => importOnnx(bytes)).toThrow(refusal(message)));

describe('external data', () => {
  function written(location) {
    const folder = join(scratch(), 'model');
    mkdirSync(folder);
    const path = join(folder, 'net.onnx');
    writeFileSync(
      path,
      fileOf((m, x) => m.node('Add', [x, m.external('bias', 'float32', [4], location, 4)])),
    );
    const write = (name, last) => writeFileSync(join(folder, name), asBytes(Float32Array.of(0, 1, 2, 3, last)));
    return { folder, path, write };
  }

  test('is read from beside the file, and counts in the digest', async () => {
    const { path, write } = written('net.data');
    await expect(loadOnnx(path)).rejects.toEqual(refusal(/"net.data", which is missing/));
    write('net.data', 4);
    const { weights, digest } = await loadOnnx(path);
    expect([...weights.bias.data]).toEqual([1, 2, 3, 4]);
    write('net.data', 5);
    expect((await loadOnnx(path)).digest).not.toBe(digest);
  });

  test.each(['../other', 'link'])('is not read from elsewhere, through %s', async (location) => {
    const { folder, path, write } = written(location);
    write('../other', 4);
    symlinkSync(join(folder, '..', 'other'), join(folder, 'link'));
    await expect(loadOnnx(path)).rejects.toEqual(refusal(/not a file beside it/));
  });
});

test('damaged bytes give a usable network or an input error', () => {
  const files = ['mlp', 'cnn', 'signal', 'windows'].map((name) => readFileSync(fixture(`${name}.onnx`)));
  const edits = fc.array(fc.tuple(fc.noBias(fc.nat()), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const outcomes = new Set();
  const property = fc.property(fc.constantFrom(...range(files.length)), edits, (which, changes) => {
    const bytes = Uint8Array.from(files[which]);
    for (const [position, value] of changes) bytes[position % bytes.length] = value;
    try {
      networkToLayer(JSON.parse(JSON.stringify(importOnnx(bytes).network)));
      outcomes.add('imported');
    } catch (error) {
      expect(error).toEqual(refusal(/./));
      outcomes.add('refused');
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(outcomes.size).toBe(2);
});

test('the docs list every operator', () => {
  const words = new Set(readFileSync(packagePath('docs', 'own-models.md'), 'utf8').split(/\W+/));
  expect([...operators.keys()].filter((name) => !words.has(name))).toEqual([]);
});
