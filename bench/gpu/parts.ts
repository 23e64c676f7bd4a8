import { conformanceCases } from '../../kernels/conformance/all-cases.js';
import { checkCase } from '../../kernels/conformance/check-case.js';
import { readRandomFile } from '../../kernels/conformance/random-tensors.js';
import { createWebGpuBackend, describeAdapter, isSoftwareAdapter } from '../../kernels/webgpu/backend.js';
import { selectNewCases } from '../../kernels/webgpu/case-shaders.js';
import { MAX_BUFFERS } from '../../kernels/webgpu/limits.js';
import { listCoveringTunings } from '../../kernels/webgpu/named-tunings.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { openAdapter } from '../webgpu/adapter.js';
import { type BenchmarkOptions, runBenchmark } from './benchmarks.js';
import type { Findings } from './report.js';

/** A piece of the run. Each has a process of its own, so a driver that crashes or hangs costs only that piece. */
export type Part =
  | { readonly kind: 'adapter' }
  | { readonly kind: 'self-test' }
  | { readonly kind: 'conformance'; readonly tuning: string }
  | ({ readonly kind: 'benchmark' } & BenchmarkOptions);

async function* describeMachineAdapter(): AsyncGenerator<Findings> {
  const adapter = await openAdapter();
  const { subgroupMinSize, subgroupMaxSize } = adapter.info;
  yield {
    adapter: {
      description: describeAdapter(adapter),
      software: isSoftwareAdapter(adapter),
      subgroupSizes: [subgroupMinSize, subgroupMaxSize],
      maxBindingBytes: adapter.limits.maxStorageBufferBindingSize,
      features: [...adapter.features].sort(),
      tunings: listCoveringTunings(adapter).map(({ name }) => name),
    },
  };
}

/** Opens a back end as a first run does, and then as the first job that asks for f16 does. */
async function* calibrate(): AsyncGenerator<Findings> {
  const entries = new Map<string, string>();
  const cache = {
    get: async (key: string) => entries.get(key),
    put: async (key: string, text: string) => void entries.set(key, text),
  };
  for (const precision of ['f32', 'f16']) {
    const started = performance.now();
    const options = { cache, f16: precision === 'f16', waitIdly: pollWithSleep };
    const { info, close } = await createWebGpuBackend(await openAdapter(), readRandomFile, options);
    const ms = Math.round(performance.now() - started);
    await close();
    yield {
      selfTest: { [precision]: { result: info.selfTest, tuning: info.tuning, summary: info.tuningSummary, ms } },
    };
  }
}

/** The trap rewrites the shaders, so a GPU also runs those that users get. The test suites do that on a software adapter. */
function listTrapSettings(adapter: GPUAdapter): boolean[] {
  if (adapter.limits.maxStorageBuffersPerShaderStage <= MAX_BUFFERS) return [false];
  return isSoftwareAdapter(adapter) ? [true] : [false, true];
}

async function* checkConformance(tuningName: string): AsyncGenerator<Findings> {
  const adapter = await openAdapter();
  const tunings = listCoveringTunings(adapter);
  const place = tunings.findIndex(({ name }) => name === tuningName);
  const cases = Object.entries(selectNewCases(conformanceCases, tunings)[place]);
  const backends = [];
  for (const trapBounds of listTrapSettings(adapter)) {
    const options = { tuning: tunings[place].tuning, trapBounds, waitIdly: pollWithSleep };
    backends.push(await createWebGpuBackend(await openAdapter(), readRandomFile, options));
  }
  const repeated = Object.keys(conformanceCases).length - cases.length;
  const failures: Record<string, string> = {};
  let passed = 0;
  for (const [name, testCase] of cases) {
    let fault: string | undefined;
    for (const backend of backends) fault ??= await checkCase(backend, testCase);
    if (fault) failures[name] = fault;
    else passed++;
    // After every case, so that the report shows how far a part got that does not finish.
    yield { conformance: { [tuningName]: { passed, repeated, failures } } };
  }
  for (const backend of backends) await backend.close();
}

export function runPart(part: Part): AsyncIterable<Findings> {
  switch (part.kind) {
    case 'adapter':
      return describeMachineAdapter();
    case 'self-test':
      return calibrate();
    case 'conformance':
      return checkConformance(part.tuning);
    case 'benchmark':
      return runBenchmark(part);
  }
}
