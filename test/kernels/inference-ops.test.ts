import * as wasm from 'onnxruntime-web';
import { afterAll, describe, expect, test } from 'vitest';
import { createCpuBackend } from '../../kernels/cpu/backend.js';
import { Engine } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { attendToDenseCache } from '../../kernels/graph/cached-attention.js';
import { silu } from '../../kernels/graph/functions.js';
import { INFERENCE_OPS } from '../../kernels/graph/fused-ops.js';
import { weightedRmsNorm } from '../../kernels/graph/normalization.js';
import { rotationBy } from '../../kernels/graph/rotation.js';
import { resolveShape, symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { mapValues } from '../../shared/objects.js';
import { engineOf } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const [N, T, SLOTS] = ['n', 't', 'slots'].map((name) => symbolic(name));
const shapes = {
  x: [N, 5, 12],
  weight: [12],
  angles: [N, 1, 6],
  queries: [N, 6, T, 8],
  keys: [N, 2, T, 8],
  values: [N, 2, T, 8],
  cachedKeys: [N, 2, SLOTS, 8],
  cachedValues: [N, 2, SLOTS, 8],
};
const inputTypes = mapValues(shapes, (shape) => ({ dtype: 'float32', shape }));

function applyEachOp({ x, weight, angles, queries, keys, values, cachedKeys, cachedValues }, trace) {
  // The rows have 0, 3, 6, ... tokens in the cache.
  const lengths = trace.iota(N).mul(3).reshape([N, 1]);
  const slots = trace.iota(SLOTS);
  const cache = { keys: cachedKeys, values: cachedValues, filled: slots.add(1).where(lengths.greater(slots), 0) };
  const window = { size: 3, positions: lengths.add(trace.iota(T)) };
  return {
    normalized: weightedRmsNorm(x, weight, 0.1),
    activated: silu(x.mul(10)),
    rotated: rotationBy(angles)(x),
    attended: attendToDenseCache(queries, keys, values, cache),
    attendedInWindow: attendToDenseCache(queries, keys, values, cache, window),
  };
}

const applyForInference = (inputs, trace) => trace.withInferenceOps(() => applyEachOp(inputs, trace));

function run(engine, sizes) {
  const inputs = mapValues(shapes, (shape, name) => randomTensor(resolveShape(shape, sizes), name));
  return engine.scope(async (compute) => (await compute.load({})).step(inputTypes, applyForInference)(inputs));
}

describe('inference ops', () => {
  wasm.env.wasm.numThreads = 1;
  const wasmEngine = new Engine(createCpuBackend(wasm, { device: 'Wasm' }, {}));
  afterAll(() => wasmEngine.close());

  test.each([
    { n: 1, t: 1, slots: 1 },
    { n: 3, t: 1, slots: 9 },
    { n: 7, t: 5, slots: 20 },
  ])('agree with their primitives, natively and on WebAssembly, at %o', async (sizes) => {
    const expected = await run(await engineOf('reference'), sizes);
    expectClose(await run(await engineOf('cpu'), sizes), expected, 1e-5);
    expectClose(await run(wasmEngine, sizes), expected, 1e-5);
  });

  test('are fused only on request, and only if the back end has them', () => {
    const listFused = (body, backendOps) =>
      new Set(
        traceStep({}, inputTypes, body, backendOps).nodes.flatMap(({ op }) => (op.kind === 'fused' ? op.name : [])),
      );
    expect(listFused(applyForInference, createCpuBackend(wasm, { device: 'Wasm' }, {}).fusedOps)).toEqual(
      new Set(INFERENCE_OPS),
    );
    expect(listFused(applyEachOp, INFERENCE_OPS)).toEqual(new Set());
    expect(listFused(applyForInference, [])).toEqual(new Set());
  });

  test('refuse a gradient', () => {
    const body = ({ x }, trace) => gradients(trace.withInferenceOps(() => silu(x)).sum(), { x });
    expect(() => traceStep({}, inputTypes, body, INFERENCE_OPS)).toThrow(/gradient/);
  });
});
