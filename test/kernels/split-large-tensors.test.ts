import { expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { createReferenceBackend } from '../../kernels/reference/backend.js';
import { splitTables } from '../../kernels/webgpu/split-large-tensors.js';
import { countElements, int32 } from '../../shared/tensor/tensor.js';
import { expectClose, randomTensor } from '../support/tensors.js';

test('a frozen table that is cut to fit a binding gives the same rows, products and gradients', async () => {
  const table = randomTensor([10, 4], 'table');
  const x = randomTensor([3, 4], 'x');
  const ids = int32([9, 0, 3]);
  const whole = traceStep(
    { table: { dtype: 'float32', shape: [10, 4], file: 'f', offset: 0 } },
    { x, ids },
    (given, trace) => {
      const rows = trace.variable('table').gather(given.ids);
      const logits = given.x.add(rows).matmul(trace.variable('table'), { transposeB: true });
      return { rows, logits, ...gradients(logits.square().sum(), { xGradient: given.x }) };
    },
  );
  const cut = splitTables(whole, 48);
  expect(cut.nodes.filter(({ op }) => op.kind === 'mapped').map(({ shape }) => shape[0])).toEqual([3, 3, 3, 1]);

  const backend = createReferenceBackend(async ({ dtype, shape, offset }) => ({
    dtype,
    shape,
    data: table.data.slice(offset / 4, offset / 4 + countElements(shape)),
  }));
  const run = async (graph) => {
    await Promise.all([backend.compile(1, graph), backend.write(2, {})]);
    return backend.run(1, 2, { x, ids });
  };
  expectClose(await run(cut), await run(whole), 1e-6);
});
