import type { Backend, BackendInfo, BackendOptions, DeviceCache, ReadMapped } from '../backend.js';
import type { Calibration } from './calibration.js';
import type { GpuCounters, GpuMemoryUse } from './gpu-context.js';
import type { KernelTime } from './kernel-timer.js';
import { findTuning, getPortableTuning } from './named-tunings.js';
import { closeSession, openSession, type SessionOptions } from './session.js';
import { createSessionBackend } from './session-backend.js';
import { describeAdapter, getRequiredFeatures, isSoftwareAdapter, type KernelTuning, listVariants } from './tuning.js';

export { describeAdapter, isSoftwareAdapter };

export interface WebGpuBackend extends Backend {
  readonly counters: Readonly<GpuCounters>;
  readonly memory: GpuMemoryUse;
  /** With `timeKernels`, each kernel's time so far. A caller may clear it. */
  readonly kernelTimes?: Map<string, KernelTime>;
}

export interface WebGpuOptions extends BackendOptions, SessionOptions {
  /** Keeps the results of the self-test and of measuring. Without it neither runs. */
  readonly cache?: DeviceCache;
  /** For tests and benchmarks: the tuning to use, untested. */
  readonly tuning?: KernelTuning;
}

/** Throws if the adapter fails the self-test. */
export async function createWebGpuBackend(
  adapter: GPUAdapter,
  readMapped: ReadMapped,
  options: WebGpuOptions = {},
): Promise<WebGpuBackend> {
  const { cache, f16, pinnedTuning, tuning: forcedTuning } = options;
  const isSoftware = isSoftwareAdapter(adapter);
  // One tuning is by far the fastest on a software adapter, so its results never depend on a timing.
  const variants = isSoftware ? [] : listVariants(adapter, { float16: f16 });
  const portable = getPortableTuning(adapter);
  const candidates = forcedTuning
    ? [forcedTuning]
    : variants.map(({ settings }) => ({ ...portable.tuning, ...settings }));
  const session = await openSession(adapter, candidates.flatMap(getRequiredFeatures), options);

  const open = (tuning: KernelTuning, info: Partial<BackendInfo>): WebGpuBackend => ({
    ...createSessionBackend(session, tuning, readMapped, {
      ...info,
      whyNotF16: f16 && tuning.matmul.operandType !== 'f16' ? explainFloat32(adapter) : undefined,
      device: describeAdapter(adapter) + (isSoftware ? ' (software)' : ''),
    }),
    counters: session.gpu.counters,
    memory: session.gpu.memory,
    kernelTimes: session.timer?.times,
    close: () => closeSession(session),
  });
  if (forcedTuning) return open(forcedTuning, {});
  if (!cache) {
    const { name, tuning } = findTuning(variants, pinnedTuning) ?? portable;
    return open(tuning, { tuning: name });
  }
  try {
    const { calibrate } = await import('./calibration.js');
    const calibration = await calibrate(session, adapter, { ...options, cache, variants });
    return open(calibration.tuning, describeCalibration(calibration));
  } catch (error) {
    await closeSession(session);
    throw error;
  }
}

function explainFloat32(adapter: GPUAdapter): string {
  if (isSoftwareAdapter(adapter)) return 'a software adapter is no faster with it';
  if (!adapter.features.has('shader-f16')) return 'this GPU lacks it';
  return 'this GPU is tuned to kernels without it';
}

function describeCalibration({ name, faults, times }: Calibration): Partial<BackendInfo> {
  const measured = Object.entries(times).map(([variant, ms]) => `${variant} ${Number(ms.toPrecision(3))} ms`);
  const rejected = Object.entries(faults).map(([variant, fault]) => `${variant} (${fault})`);
  const info = { tuning: name, tuningSummary: measured.length > 0 ? `${name}, of ${measured.join(', ')}` : name };
  if (rejected.length === 0) return { ...info, selfTest: 'passed' };
  return {
    ...info,
    selfTest: `passed, except for ${rejected.join(' and ')}`,
    advice: `Some kernel variants failed the self-test on this GPU, and are not used: ${Object.keys(faults).join(', ')}. A newer driver may be faster, and "covey doctor" tests them again.`,
  };
}
