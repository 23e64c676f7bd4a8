import { Engine } from '../../kernels/engine.js';
import { openCpuBackend } from '../../kernels/node/backends.js';
import { CLASSES, ENCODER_LR, encoderWorkloads } from '../encoder-workloads.js';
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

/** A step takes seconds. Among ResNet's 40 million ReLUs, rounding flips enough to change a first update by about 0.5%. */
const ENCODER_TIMING = { steps: 2, blocks: 5, check: { steps: 1, tolerance: 0.02 } };

async function* benchSmallModels(engine: Engine): AsyncGenerator<Measurement> {
  const baseline = await startTorchBaseline('torch_steps.py');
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
  }
}

async function* benchEncoders(engine: Engine): AsyncGenerator<Measurement> {
  const baseline = await startTorchBaseline('torch_encoder_steps.py', ['timm', 'transformers']);
  try {
    for (const [model, createWorkload] of Object.entries(encoderWorkloads)) {
      const workload = createWorkload();
      const { weights, x, y, config } = workload;
      const torch: StepRunner = (steps) =>
        baseline.ask({ model, config, classes: CLASSES, lr: ENCODER_LR, steps }, { ...weights, x, y });
      const runners = [createCoveyRunner(engine, workload), torch];
      const [ours, theirs] = await compareStepTimes(model, weights, runners, ENCODER_TIMING);
      yield { row: model, ours, theirs, setup: engine.info.device, baselineName: baseline.name };
    }
  } finally {
    await baseline.close();
  }
}

/** Training steps beside PyTorch eager, one thread each. */
export default async function* benchEngine(): AsyncGenerator<Measurement> {
  const engine = new Engine(await openCpuBackend());
  try {
    yield* benchSmallModels(engine);
    yield* benchEncoders(engine);
  } finally {
    await engine.close();
  }
}
