import type { Engine } from '../kernels/engine.js';
import { CoveyError } from '../shared/errors.js';
import { median } from '../shared/math.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { norm, subtract } from '../shared/tensor/weights.js';
import type { Workload } from './workloads.js';

/** Takes `steps` training steps from the starting weights. `ms` is their total time. */
export type StepRunner = (steps: number) => Promise<{ ms: number; weights: Tensors }>;

export function createCoveyRunner(engine: Engine, workload: Workload): StepRunner {
  return (steps) =>
    engine.scope(async (compute) => {
      const { step, read } = await workload.start(compute);
      const started = performance.now();
      for (let i = 0; i < steps; i++) await step();
      const weights = await read();
      return { ms: performance.now() - started, weights };
    });
}

/** Rounding sometimes flips a ReLU, so implementations drift apart. They are compared after only a few steps. */
const CHECK = { steps: 3, tolerance: 1e-3 };

/**
 * Checks that every runner computes the same update as the first, and returns each one's median milliseconds per step.
 * The runners take turns, a block of steps at a time, so that the machine's noise affects them equally.
 */
export async function compareStepTimes(
  row: string,
  startWeights: Tensors,
  runners: readonly StepRunner[],
  { steps, blocks, check = CHECK }: { steps: number; blocks: number; check?: typeof CHECK },
) {
  const { weights: ours } = await runners[0](check.steps);
  for (const runner of runners.slice(1)) {
    const { weights } = await runner(check.steps);
    const relativeError = norm(subtract(ours, weights)) / norm(subtract(weights, startWeights));
    if (!(relativeError < check.tolerance))
      throw new CoveyError('failed', `${row}: the sides' updates differ by ${relativeError} of their size.`);
  }
  const times = runners.map((): number[] => []);
  for (let block = 0; block < blocks; block++)
    for (const [i, runner] of runners.entries()) times[i].push((await runner(steps)).ms / steps);
  return times.map(median);
}
