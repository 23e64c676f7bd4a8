import type { Backend, BackendOptions, DeviceCache, ReadMapped } from '../backend.js';
import type { GpuCounters, GpuMemoryUse } from './gpu-context.js';
import type { KernelTime } from './kernel-timer.js';
import { closeSession, openSession, type SessionOptions } from './session.js';
import { createSessionBackend } from './session-backend.js';
import { chooseTuning, describeAdapter, getRequiredFeatures, isSoftwareAdapter, type KernelTuning } from './tuning.js';

export { describeAdapter, isSoftwareAdapter };

export interface WebGpuBackend extends Backend {
  readonly counters: Readonly<GpuCounters>;
  readonly memory: GpuMemoryUse;
  /** With `timeKernels`, each kernel's time so far. A caller may clear it. */
  readonly kernelTimes?: Map<string, KernelTime>;
}

export interface WebGpuOptions extends BackendOptions, SessionOptions {
  /** Keeps the results of the self-test and of tuning. Without it neither runs, and the portable kernels are used. */
  readonly cache?: DeviceCache;
  /** For tests and benchmarks: the tuning to use, untested. */
  readonly tuning?: KernelTuning;
}

export async function createWebGpuBackend(
  adapter: GPUAdapter,
  readMapped: ReadMapped,
  options: WebGpuOptions = {},
): Promise<WebGpuBackend> {
  const { tuning = chooseTuning(adapter) } = options;
  const session = await openSession(adapter, getRequiredFeatures(tuning), options);
  const device = describeAdapter(adapter) + (isSoftwareAdapter(adapter) ? ' (software)' : '');
  return {
    ...createSessionBackend(session, tuning, readMapped, { device }),
    counters: session.gpu.counters,
    memory: session.gpu.memory,
    kernelTimes: session.timer?.times,
    close: () => closeSession(session),
  };
}
