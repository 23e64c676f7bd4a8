import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as wasm from 'onnxruntime-web';
import { describe, expect, test } from 'vitest';
import { createCpuBackend } from '../../kernels/cpu/backend.js';
import { Engine } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { readExpanded } from '../../kernels/mapped-tensors.js';
import { range } from '../../shared/math.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import { toFloat16 } from '../../shared/tensor/float16.js';
import { quantize } from '../../shared/tensor/quantize.js';
import { asBytes, float32, int32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const SHAPE = [24, 64];
const x = randomTensor([3, 64], 'x');
const ids = int32([23, 0, 7]);

function writeMapped(name, arrays, encoding) {
  const file = join(scratch(), name);
  writeFileSync(file, Buffer.concat([Buffer.alloc(4), ...arrays.map(asBytes)]));
  return { dtype: 'float32', shape: SHAPE, file, offset: 4, encoding };
}

function writeTable(name) {
  const { data } = randomTensor(SHAPE, 'table');
  if (name === 'float16') return writeMapped(name, [Uint16Array.from(data, toFloat16)], { name });
  if (name === 'bfloat16')
    return writeMapped(name, [Uint16Array.from(new Uint32Array(data.buffer), (bits) => bits >>> 16)], { name });
  const { codes, scales } = quantize(data, name);
  return writeMapped(name, [codes, scales], { name, scalesOffset: 4 + codes.length });
}

function train(engine, table) {
  return engine.scope(async (compute) => {
    const workspace = await compute.load({ table });
    return workspace.step({ x, ids }, (given, trace) => {
      const weights = trace.variable('table');
      const rows = weights.gather(given.ids);
      const logits = given.x.add(rows).matmul(weights, { transposeB: true });
      const sliced = given.x.matmul(weights.slice(0, 8, 20), { transposeB: true });
      const loss = logits.square().sum().add(sliced.square().sum());
      return { rows, logits, sliced, ...gradients(loss, { gradient: given.x }) };
    })({ x, ids });
  });
}

/** A step that writes a cache is taken for a decoding step. */
function decode(engine, table) {
  return engine.scope(async (compute) => {
    const workspace = await compute.load({ table, cache: float32(new Float32Array(192), [3, 64]) });
    return workspace.step({ x }, (given, trace) => {
      trace.splice('cache', trace.constant(0, 'int32'), given.x);
      const scaled = given.x.mul(trace.constant(1).div(given.x.square().sum().sqrt()));
      return { logits: scaled.matmul(trace.variable('table'), { transposeB: true }) };
    })({ x });
  });
}

describe.each(['float16', 'bfloat16', 'int8', 'int4'])('%s weights', (name) => {
  const writeBoth = async () => {
    const table = writeTable(name);
    return [table, writeMapped('plain', [(await readExpanded(readMappedTensor, table)).data])];
  };

  test('train to the same bits as their float32 values', async () => {
    const [table, plain] = await writeBoth();
    const engine = await engineOf('cpu');
    expect(await train(engine, table)).toEqual(await train(engine, plain));
  });

  test('train on WebAssembly as on the reference', async () => {
    const table = writeTable(name);
    wasm.env.wasm.numThreads = 1;
    const engine = new Engine(createCpuBackend(wasm, { device: 'Wasm' }, { readMapped: readMappedTensor }));
    expectClose(await train(engine, table), await train(await engineOf('reference'), table), 1e-5);
    await engine.close();
  });

  test('decode as their float32 values do, but for the rounding of activations under quantisation', async () => {
    const [table, plain] = await writeBoth();
    const engine = await engineOf('cpu');
    const [actual, expected] = [await decode(engine, table), await decode(engine, plain)];
    if (name.startsWith('int')) expectClose(actual, expected, 2e-2);
    else expect(actual).toEqual(expected);
  });
});

test('a training step holds few expanded matrices at a time', async () => {
  const [width, layers] = [1024, 48];
  const { codes, scales } = quantize(new Float32Array(width * width).fill(1 / width), 'int4');
  const stored = writeMapped('layers', [codes, scales, new Uint8Array(4 * layers)], {
    name: 'int4',
    scalesOffset: 4 + codes.length,
  });
  // The matrices overlap in the file, and differ only so that the trace does not merge them.
  const matrices = range(layers).map((layer) => [
    `w${layer}`,
    { ...stored, shape: [width, width], offset: 4 + 4 * layer },
  ]);
  const input = randomTensor([2, width], 'x');
  const grownBytes = await (await engineOf('cpu')).scope(async (compute) => {
    const workspace = await compute.load(Object.fromEntries(matrices));
    const step = workspace.step({ input }, (given, trace) => {
      const y = matrices.reduce(
        (h, [name]) => h.matmul(trace.variable(name), { transposeB: true }).tanh(),
        given.input,
      );
      return gradients(y.sum(), { gradient: given.input });
    });
    const before = process.memoryUsage.rss();
    await step({ input });
    return process.memoryUsage.rss() - before;
  });
  expect(grownBytes).toBeLessThan((4 * width * width * layers) / 2);
});
