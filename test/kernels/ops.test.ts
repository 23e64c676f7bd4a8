import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { withGradients } from '../../kernels/conformance/case.js';
import { checkCase, traceCase } from '../../kernels/conformance/check-case.js';
import { opCases } from '../../kernels/conformance/op-cases.js';
import { maxPool2d } from '../../kernels/graph/convolution.js';
import { concat } from '../../kernels/graph/functions.js';
import { resolveShape, symbolic } from '../../kernels/graph/shape.js';
import { interpret } from '../../kernels/reference/interpret.js';
import { mapValues } from '../../shared/objects.js';
import { conformanceBackendOf, fastBackends } from '../support/engines.js';
import { randomTensor } from '../support/tensors.js';

const N = symbolic('n');

async function expectAgreement(backend, testCase) {
  expect(await checkCase(await conformanceBackendOf(backend), testCase)).toBeUndefined();
}

describe.each(Object.entries(opCases))('%s', (_, testCase) => {
  test('has the gradient that finite differences give', () => {
    const graph = traceCase(testCase);
    const forward = traceCase({ ...testCase, body: (...args) => ({ loss: testCase.body(...args).loss }) });
    const sizes = { n: 2, t: 2 };
    const inputs = mapValues(testCase.inputs, (symbolicShape, name) => {
      const { shape, data } = randomTensor(resolveShape(symbolicShape, sizes), name, sizes.n);
      return { shape, data: Float64Array.from(data) };
    });
    const evaluate = (of, output) => interpret(of, ({ name }) => inputs[name], sizes)[of.outputs[output]].data;
    for (const [name, { data }] of Object.entries(inputs)) {
      const gradient = evaluate(graph, name);
      for (let i = 0; i < data.length; i += Math.ceil(data.length / 12)) {
        const [above, below] = [1e-6, -2e-6].map((shift) => {
          data[i] += shift;
          return evaluate(forward, 'loss')[0];
        });
        data[i] += 1e-6;
        expect(gradient[i], `${name}[${i}]`).toBeCloseTo((above - below) / 2e-6, 4);
      }
    }
  });

  test.each(fastBackends)('agrees with the reference on %s', (backend) => expectAgreement(backend, testCase));
});

describe.each(fastBackends)('on %s', (backend) => {
  test('equal maxima in a window give the gradient to the first, as on an even background', async () => {
    /** Whole numbers, with the gradient of `x`. */
    const coarse = (x) => x.floor().stopGradient().add(x.sub(x.stopGradient()));
    for (const pool of [(x) => maxPool2d(x, 2), (x) => maxPool2d(x, 3, { stride: 1, padding: 1 })]) {
      await expectAgreement(backend, {
        ...withGradients({ x: [N, 2, 4, 4] }, ({ x }) => pool(coarse(x))),
        sizes: [{ n: 5 }],
      });
    }
  });

  test('random programs agree with the reference, however they are fused', async () => {
    const moves = [
      (a, b) => a.add(b),
      (a, b) => a.mul(b).tanh(),
      (a, b) => a.sub(b.mul(0.5)),
      (a) => a.sigmoid(),
      (a) => a.transpose([0, 2, 1]),
      (a, b) => a.add(b.mean({ axis: 1, keepDims: true })),
      (a, b) => concat([a.slice(2, 1, 3), b.slice(2, 0, 1)], 2),
      (a, b) => a.stopGradient().add(b),
    ];
    const program = fc.array(fc.tuple(fc.nat(moves.length - 1), fc.nat()), { minLength: 8, maxLength: 30 });
    const agrees = (steps) => {
      const compute = (inputs) => {
        const values = Object.values(inputs);
        for (const [move, other] of steps) values.push(moves[move](values.at(-1), values[other % values.length]));
        return values.at(-1);
      };
      const shape = [N, 3, 3];
      return expectAgreement(backend, {
        ...withGradients({ x0: shape, x1: shape, x2: shape }, compute),
        sizes: [{ n: 3 }, { n: 1 }, { n: 5 }],
      });
    };
    await fc.assert(fc.asyncProperty(program, agrees), { seed: 1, numRuns: 10 });
  });
});
