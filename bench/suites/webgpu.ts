import { Engine } from '../../kernels/engine.js';
import { createWebGpuBackend, isSoftwareAdapter, type WebGpuBackend } from '../../kernels/webgpu/backend.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import type { Measurement } from '../report.js';
import { compareStepTimes, createCoveyRunner, type StepRunner } from '../step-timing.js';
import { openAdapter } from '../webgpu/adapter.js';
import type { WebGpuBaseline } from '../webgpu/baseline.js';
import { openJaxBaseline } from '../webgpu/jax.js';
import { openTfjsBaseline } from '../webgpu/tfjs.js';
import { STEPS_PER_BLOCK, WORKLOADS, type WorkloadName } from '../webgpu/workloads.js';
import type { Workload } from '../workloads.js';

const BLOCKS = 5;

function countWarmStep(engine: Engine, { counters }: WebGpuBackend, workload: Workload): Promise<string> {
  return engine.scope(async (compute) => {
    const { step } = await workload.start(compute);
    await step();
    const before = { ...counters };
    await step();
    const counterDelta = (name: keyof typeof counters) => counters[name] - before[name];
    return `dispatches ${counterDelta('dispatches')}, read-backs ${counterDelta('readBacks')}, allocations ${counterDelta('allocations')}`;
  });
}

/** Tries one step of each baseline, and separates those that work from those that fail. */
async function probeBaselines(baselines: readonly WebGpuBaseline[], row: WorkloadName, workload: Workload) {
  const working: { name: string; runner: StepRunner }[] = [];
  const failures: string[] = [];
  for (const { name, createRunner } of baselines) {
    try {
      const runner = createRunner(row, workload);
      await runner(1);
      working.push({ name, runner });
    } catch (error) {
      failures.push(`${name} cannot run this (${getErrorMessage(error).split('\n')[0]})`);
    }
  }
  if (working.length === 0) throw new CoveyError('failed', `${row}: ${failures.join('; ')}`);
  return { working, failures };
}

/** Training steps and a matrix product, beside the faster of jax-js and TensorFlow.js on the same adapter. */
export default async function* benchWebGpu(): AsyncGenerator<Measurement> {
  const adapter = await openAdapter();
  const kind = isSoftwareAdapter(adapter) ? 'software' : 'hardware';
  if (kind === 'software')
    process.stderr.write('The adapter is software that runs on the CPU. These times say nothing about a real GPU.\n');
  const baselines = [await openJaxBaseline(), await openTfjsBaseline()];
  const backend = await createWebGpuBackend(adapter, readMappedTensor, { waitIdly: pollWithSleep });
  const engine = new Engine(backend);
  // The baselines avoid Dawn's busy polling too, as Covey does and as they would in a browser.
  const withoutBusyPolling = (runner: StepRunner): StepRunner =>
    kind === 'software' ? (steps) => pollWithSleep(runner(steps)) : runner;
  try {
    for (const row of Object.keys(WORKLOADS) as WorkloadName[]) {
      const workload = WORKLOADS[row]();
      const { working, failures } = await probeBaselines(baselines, row, workload);
      const runners = [createCoveyRunner(engine, workload), ...working.map(({ runner }) => withoutBusyPolling(runner))];
      const [ours, ...times] = await compareStepTimes(row, workload.weights, runners, {
        steps: STEPS_PER_BLOCK[kind][row],
        blocks: BLOCKS,
      });
      const theirs = Math.min(...times);
      const timings = working.map(({ name }, i) => `${name} ${Number(times[i].toPrecision(3))} ms`);
      const note = [...timings, ...failures, `Covey's step: ${await countWarmStep(engine, backend, workload)}`].join(
        '; ',
      );
      yield { row, ours, theirs, setup: engine.info.device, baselineName: working[times.indexOf(theirs)].name, note };
    }
  } finally {
    await engine.close();
  }
}
