import { Engine } from '../../kernels/engine.js';
import { openCpuBackend } from '../../kernels/node/backends.js';
import type { Measurement } from '../report.js';
import { compareStepTimes, createCoveyRunner, type StepRunner } from '../step-timing.js';
import { startTorchBaseline } from '../torch-baseline.js';
import { LR, workloads } from '../workloads.js';

const STEPS = { mlp: 200, lenet: 40, gpt: 12 };
const CASES = [
  ['mlp', 0],
  ['lenet', 0],
  ['gpt', 0],
  ['mlp', 0.9],
  ['lenet', 0.9],
] as const;

/** Training steps beside PyTorch eager, one thread each. */
export default async function* benchEngine(): AsyncGenerator<Measurement> {
  const baseline = await startTorchBaseline('torch_steps.py');
  const engine = new Engine(await openCpuBackend());
  try {
    for (const [model, momentum] of CASES) {
      const row = momentum ? `${model}-momentum` : model;
      const workload = workloads[model](momentum);
      const { weights, x, y } = workload;
      const torch: StepRunner = (steps) => baseline.ask({ model, lr: LR, momentum, steps }, { ...weights, x, y });
      const runners = [createCoveyRunner(engine, workload), torch];
      const [ours, theirs] = await compareStepTimes(row, weights, runners, { steps: STEPS[model], blocks: 11 });
      yield { row, ours, theirs, setup: engine.info.device, baselineName: baseline.name };
    }
  } finally {
    await baseline.close();
    await engine.close();
  }
}
