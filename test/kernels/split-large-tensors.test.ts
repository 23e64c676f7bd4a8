import { expect, test } from 'vitest';
import { randomFrozenTensor, readRandomFile } from '../../kernels/conformance/random-tensors.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { splitTables } from '../../kernels/webgpu/split-large-tensors.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { expectClose, randomTensor } from '../support/tensors.js';

// With its scales, a row of 64 values takes 256, 128, 72 or 40 bytes.
test.each([
  [undefined, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]],
  ['bfloat16', [2, 2, 2, 2, 2]],
  ['int8', [3, 3, 3, 1]],
  ['int4', [6, 4]],
])(
  'a table encoded as %s is cut to fit a binding, with the same rows, slices, products and gradients',
  async (encoding, heights) => {
    const table = randomFrozenTensor('table', { shape: [10, 64], encoding });
    const x = randomTensor([3, 64], 'x');
    const ids = int32([9, 0, 3]);
    const whole = traceStep({ table }, { x, ids }, (given, trace) => {
      const rows = trace.variable('table').gather(given.ids);
      const logits = given.x.add(rows).matmul(trace.variable('table'), { transposeB: true });
      const middle = given.x.matmul(trace.variable('table').slice(0, 2, 7), { transposeB: true });
      return { rows, logits, middle, ...gradients(logits.square().sum(), { xGradient: given.x }) };
    });
    const cut = splitTables(whole, 256);
    expect(cut.nodes.filter(({ op }) => op.kind === 'mapped').map(({ shape }) => shape[0])).toEqual(heights);

    const backend = createReferenceBackend(readRandomFile);
    const run = async (graph) => {
      await Promise.all([backend.compile(1, graph), backend.write(2, {})]);
      return backend.run(1, 2, { x, ids });
    };
    expectClose(await run(cut), await run(whole), 1e-6);
  },
);
