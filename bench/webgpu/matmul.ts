import type { Compute } from '../../kernels/engine.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32 } from '../../shared/tensor/tensor.js';
import type { Workload } from '../workloads.js';

/** A step sets `product` to `x` times `y`. Both factors are on the device before the clock starts. */
export function matmulWorkload(size: number): Workload {
  const random = new SeededRandom('matmul');
  const matrix = (value: () => number) => float32(new Float32Array(size * size).map(value), [size, size]);
  const x = matrix(() => random.normal());
  const y = matrix(() => random.normal());
  const weights = { product: matrix(() => 0) };
  const start = async (compute: Compute) => {
    const workspace = await compute.load({ x, y, ...weights });
    const step = workspace.step({}, (_, trace) =>
      trace.assign('product', trace.variable('x').matmul(trace.variable('y'))),
    );
    return { step: () => step({}), read: () => workspace.read(['product']) };
  };
  return { weights, x, y, start };
}
