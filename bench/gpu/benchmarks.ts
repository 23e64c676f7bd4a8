import { spawnSync } from 'node:child_process';
import { readRandomFile } from '../../kernels/conformance/random-tensors.js';
import { Engine } from '../../kernels/engine.js';
import {
  createWebGpuBackend,
  isSoftwareAdapter,
  type WebGpuBackend,
  type WebGpuOptions,
} from '../../kernels/webgpu/backend.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { languageSchemas } from '../../models/language/options.js';
import { initialWeights } from '../../models/nn/layer.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { compareStepTimes, createCoveyRunner, type StepRunner } from '../step-timing.js';
import { startTorchProcess } from '../torch-baseline.js';
import { openAdapter } from '../webgpu/adapter.js';
import { STEPS_PER_BLOCK, WORKLOADS, type WorkloadName } from '../webgpu/workloads.js';
import { LR } from '../workloads.js';
import type { BenchmarkName, BenchmarkReport, Findings } from './report.js';

interface TorchOptions {
  readonly python: string;
  /** As PyTorch names it, such as `cuda`. */
  readonly device: string;
}

export interface BenchmarkOptions {
  readonly name: BenchmarkName;
  readonly pinnedTuning: string | undefined;
  readonly torch: TorchOptions;
}

type Torch = Awaited<ReturnType<typeof startTorchProcess>>;

interface Benchmark {
  readonly weights: Tensors;
  readonly steps: number;
  createRunner(engine: Engine): StepRunner;
  readonly torchRunner?: StepRunner;
}

const BLOCKS = 3;
/** SmolLM2-135M has 30 layers. A software adapter would spend most of the time limit on those. */
const DECODING = { hardware: { layers: 30, tokens: 64 }, software: { layers: 2, tokens: 4 } };

const round = (value: number) => Number(value.toPrecision(3));

function createStepBenchmark(name: WorkloadName, steps: number, torch?: Torch): Benchmark {
  const workload = WORKLOADS[name]();
  const { weights, x, y } = workload;
  return {
    weights,
    steps,
    createRunner: (engine) => createCoveyRunner(engine, workload),
    torchRunner:
      torch && ((count) => torch.ask({ model: name, lr: LR, momentum: 0, steps: count }, { ...weights, x, y })),
  };
}

/** A step samples one token from a Llama that has the width, heads and vocabulary of SmolLM2-135M, in float32. */
function createDecodingBenchmark({ layers, tokens }: { layers: number; tokens: number }): Benchmark {
  const alphabet = range(49151)
    .map((i) => String.fromCodePoint(0x20000 + i))
    .join('');
  const options = { name: 'llama', layers, width: 576, heads: 9, keyValueHeads: 3, tokenizer: { alphabet } };
  const model = buildLanguageModel(languageSchemas[1].parse(options));
  const weights = initialWeights(model.tensors, new SeededRandom('decoding'));
  const createRunner =
    (engine: Engine): StepRunner =>
    (steps) =>
      engine.scope(async (compute) => {
        const loaded = await LoadedModel.load(compute, model, weights);
        // Waits for the weights to arrive, and builds the tokenizer.
        await loaded.sample([[0]], { count: 1, maxTokens: 1, random: new SeededRandom('first') });
        const started = performance.now();
        const [[{ answer }]] = await loaded.sample([[0]], { count: 1, maxTokens: steps, random: new SeededRandom() });
        return { ms: ((performance.now() - started) / answer.length) * steps, weights: {} };
      });
  return { weights, steps: tokens, createRunner };
}

async function withBackend<T>(options: WebGpuOptions, work: (engine: Engine, backend: WebGpuBackend) => Promise<T>) {
  const adapter = await openAdapter();
  const backend = await createWebGpuBackend(adapter, readRandomFile, { ...options, waitIdly: pollWithSleep });
  const engine = new Engine(backend);
  return work(engine, backend).finally(() => engine.close());
}

/** What one more step adds, in the mean: the difference between a long run and a short one leaves out what they share. */
async function profileStep({ createRunner, steps }: Benchmark, pinnedTuning: string | undefined) {
  const extraSteps = Math.min(steps, 8);
  return withBackend({ pinnedTuning, timeKernels: true }, async (engine, { counters, kernelTimes }) => {
    const profile = async (count: number) => {
      kernelTimes?.clear();
      const before = counters.dispatches;
      await createRunner(engine)(count);
      return { dispatches: counters.dispatches - before, times: new Map(kernelTimes) };
    };
    const short = await profile(1);
    const long = await profile(1 + extraSteps);
    const kernels = [...long.times].flatMap(([kernel, { dispatches, ms }]) => {
      const perStep = (dispatches - (short.times.get(kernel)?.dispatches ?? 0)) / extraSteps;
      return perStep > 0 ? [{ kernel, dispatches: perStep, ms: round((ms / dispatches) * perStep) }] : [];
    });
    return {
      dispatches: (long.dispatches - short.dispatches) / extraSteps,
      kernels: kernelTimes && kernels.sort((a, b) => b.ms - a.ms),
    };
  });
}

async function measure(name: string, benchmark: Benchmark, pinnedTuning: string | undefined): Promise<BenchmarkReport> {
  const { weights, steps, createRunner, torchRunner } = benchmark;
  const timed = await withBackend({ pinnedTuning }, async (engine, { memory }) => {
    const runners = [createRunner(engine), ...(torchRunner ? [torchRunner] : [])];
    const [ms, torchMs] = (await compareStepTimes(name, weights, runners, { steps, blocks: BLOCKS })).map(round);
    return { ms, torchMs, peakBytes: memory.peakBytes };
  });
  return { ...timed, ...(await profileStep(benchmark, pinnedTuning)) };
}

/** Why PyTorch cannot run on the device, if it cannot. */
function findTorchObstacle({ python, device }: TorchOptions): string | undefined {
  const script = 'import sys, torch; torch.zeros(1, device=sys.argv[1])';
  const { error, status, stderr } = spawnSync(python, ['-c', script, device], { encoding: 'utf8' });
  if (error) return `${python} cannot be run: ${error.message}`;
  return status === 0 ? undefined : `${python} has no PyTorch for ${device}: ${stderr.trim().split('\n').at(-1)}`;
}

/** Times a benchmark, beside PyTorch eager in float32 where the machine has that. */
export async function* runBenchmark({
  name,
  pinnedTuning,
  torch: torchOptions,
}: BenchmarkOptions): AsyncGenerator<Findings> {
  const kind = isSoftwareAdapter(await openAdapter()) ? 'software' : 'hardware';
  if (name === 'decoding') {
    yield { benchmarks: { [name]: await measure(name, createDecodingBenchmark(DECODING[kind]), pinnedTuning) } };
    return;
  }
  const notRun = findTorchObstacle(torchOptions);
  const { python, device } = torchOptions;
  const torch = notRun ? undefined : await startTorchProcess(python, 'torch_steps.py', [device]);
  yield { torch: torch ? { version: `${torch.name} on ${device}` } : { notRun: String(notRun) } };
  try {
    const report = await measure(name, createStepBenchmark(name, STEPS_PER_BLOCK[kind][name], torch), pinnedTuning);
    const ratios = report.torchMs ? { [name]: round(report.torchMs / report.ms) } : {};
    yield { benchmarks: { [name]: report }, ratios };
  } finally {
    await torch?.close();
  }
}
