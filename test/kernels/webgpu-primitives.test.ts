import { describe, expect, test } from 'vitest';
import { checkCase, runCase, traceCase } from '../../kernels/conformance/check-case.js';
import { productCases } from '../../kernels/conformance/product-cases.js';
import { maxPool2d } from '../../kernels/graph/convolution.js';
import { segmentSum } from '../../kernels/graph/functions.js';
import { resolveDim, symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { requestAdapter } from '../../kernels/node/backends.js';
import { planKernels } from '../../kernels/webgpu/kernel-plan.js';
import { classifySizes } from '../../kernels/webgpu/size-class.js';
import { getRequiredFeatures, tunings } from '../../kernels/webgpu/tuning.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { conformanceBackendOf, engineOf, hasWebGpu } from '../support/engines.js';

const N = symbolic('n');

describe('under the hardware tuning', () => {
  /** The workgroups of each dispatch. */
  function countWorkgroups(shapes, compute, sizes) {
    const inputs = mapValues(shapes, (shape) => ({ dtype: 'float32', shape }));
    const graph = traceStep({}, inputs, (given) => ({ result: compute(given) }));
    const { kernels } = planKernels(graph, tunings.hardware, classifySizes(sizes));
    return kernels.map(({ groups }) => groups((dim) => resolveDim(dim, sizes)));
  }

  test.each([1, 4, 16, 64, 256, 2048])('a layer on %i rows is one dispatch that fills the device', (n) => {
    const groups = countWorkgroups({ x: [N, 576], w: [1536, 576] }, ({ x, w }) => x.matmul(w, { transposeB: true }), {
      n,
    });
    expect(groups).toHaveLength(1);
    expect(groups[0]).toBeGreaterThanOrEqual(96);
  });

  test('a product over a huge inner axis is split', () => {
    const [parts] = countWorkgroups({ x: [6, N], w: [N, 25] }, ({ x, w }) => x.matmul(w), { n: 500_000 });
    expect(parts).toBeGreaterThanOrEqual(tunings.hardware.targetWorkgroups);
  });

  test.each([
    ['logSoftmax', (x) => x.logSoftmax()],
    ['argmax', (x) => x.argmax()],
    ['max', (x) => x.max({ axis: 1 })],
  ])('%s over a vocabulary gives each row a workgroup', (_, reduce) => {
    expect(countWorkgroups({ x: [N, 49152] }, ({ x }) => reduce(x), { n: 3 })).toEqual([3]);
  });
});

describe.runIf(hasWebGpu).each(['webgpu', 'webgpu-hardware'])('on %s', (backend) => {
  const runStep = async (inputs, body) =>
    (await engineOf(backend)).scope(async (compute) => (await compute.load({})).step(inputs, body)(inputs));

  test.each(['a layer', 'a few rows times a matrix', 'every encoding, read element by element'])(
    '%s agrees with the reference, and repeats',
    async (name) => {
      const opened = await conformanceBackendOf(backend);
      expect(await checkCase(opened, productCases[name])).toBeUndefined();
      expect(await runCase(opened, productCases[name])).toEqual(await runCase(opened, productCases[name]));
    },
  );

  test('a maximum keeps NaN and infinities, and argmax takes the first of equals', async () => {
    const row = (fill, values) => range(600).map((i) => values[i] ?? fill);
    const rows = [
      row(1, { 7: Infinity, 333: NaN, 590: NaN }),
      row(-Infinity, {}),
      row(-2, { 70: -0, 133: 0 }),
      row(-2, { 599: -1 }),
    ];
    const { max, argmax, pooled } = await runStep({ x: float32(rows.flat(), [4, 600]) }, ({ x }) => ({
      max: x.max({ axis: 1 }),
      argmax: x.argmax(),
      pooled: maxPool2d(x.slice(1, 332, 336).reshape([4, 1, 2, 2]), 2),
    }));
    expect([...max.data]).toEqual([NaN, -Infinity, 0, -1]);
    expect([...argmax.data]).toEqual([333, 0, 70, 599]);
    expect([...pooled.data]).toEqual([NaN, -Infinity, -2, -2]);
  });
});

test.runIf(hasWebGpu)('a scatter adds in the order of its indices, through every merge', async () => {
  const count = 40_001;
  const indices = int32(range(count).map((i) => (i * i) % 7));
  const values = float32(
    range(count).map((i) => Math.sin(i) * 10 ** (i % 9)),
    [count, 1],
  );
  const expected = new Float32Array(7);
  for (const [i, row] of indices.data.entries()) expected[row] += values.data[i];

  const { sums } = await (await engineOf('webgpu')).scope(async (compute) =>
    (await compute.load({})).step({ values, indices }, (given) => ({
      sums: segmentSum(given.values, given.indices, 7),
    }))({ values, indices }),
  );
  expect(sums.data).toEqual(expected);
});

// No software adapter can run these, so they are only compiled as far as WGSL.
test.runIf(hasWebGpu).for([
  ['f32', 8, 8, 8],
  ['f16', 16, 16, 16],
  ['f16', 16, 8, 16],
  ['f16', 8, 16, 16],
])(
  'the kernel for %s subgroup matrices of %i x %i x %i is valid WGSL',
  async ([operandType, rows, columns, inner], { skip }) => {
    const subgroupMatrix = { rows, columns, inner, maxSubgroupSize: 64 };
    const tuning = { ...tunings.hardware, targetWorkgroups: 1, matmul: { maxTile: 64, operandType, subgroupMatrix } };
    const requiredFeatures = getRequiredFeatures(tuning);
    const adapter = await requestAdapter();
    skip(!requiredFeatures.every((feature) => adapter.features.has(feature)), 'The adapter has no subgroup matrices');

    const { source } = planKernels(traceCase(productCases['a large product of transposed operands']), tuning)
      .kernels[0];
    expect(source).toContain(`subgroup_matrix_left<${operandType}, ${inner}, ${rows}>`);
    const device = await adapter.requestDevice({ requiredFeatures });
    const { messages } = await device.createShaderModule({ code: source }).getCompilationInfo();
    device.destroy();
    expect(messages.map(({ message }) => message)).toEqual([]);
  },
);
