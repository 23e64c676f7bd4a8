import { BufferPool } from './buffer-pool.js';
import { CommandQueue } from './command-queue.js';
import { type DeviceWaiter, GpuContext } from './gpu-context.js';
import { KernelTimer } from './kernel-timer.js';
import { isSoftwareAdapter } from './tuning.js';

/** A device, and what all the programs on it share. */
export interface GpuSession {
  readonly gpu: GpuContext;
  readonly queue: CommandQueue;
  readonly pool: BufferPool;
  readonly timer?: KernelTimer;
  readonly trapsBounds: boolean;
}

export interface SessionOptions {
  /** How to wait for a software adapter. Busy polling would take a core from its driver. */
  readonly waitIdly?: DeviceWaiter;
  /** For tests: a step throws if a kernel indexes an array out of bounds. Each step then waits for the device. */
  readonly trapBounds?: boolean;
  /** For benchmarks: times each dispatch, if the adapter has timestamp queries. */
  readonly timeKernels?: boolean;
}

export async function openSession(
  adapter: GPUAdapter,
  features: readonly GPUFeatureName[],
  { waitIdly, trapBounds = false, timeKernels }: SessionOptions,
): Promise<GpuSession> {
  const isTimed = timeKernels && adapter.features.has('timestamp-query');
  const { maxBufferSize, maxStorageBufferBindingSize, maxStorageBuffersPerShaderStage } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredFeatures: [...new Set(features), ...(isTimed ? (['timestamp-query'] as const) : [])],
    requiredLimits: {
      maxBufferSize,
      maxStorageBufferBindingSize,
      // Kernels keep to the 8 buffers that WebGPU guarantees, and the trap binds one more.
      ...(trapBounds && { maxStorageBuffersPerShaderStage }),
    },
  });
  const gpu = new GpuContext(device, isSoftwareAdapter(adapter) ? waitIdly : undefined);
  const queue = await CommandQueue.create(gpu);
  const timer = isTimed ? await KernelTimer.create(gpu, queue) : undefined;
  return { gpu, queue, pool: new BufferPool(gpu, queue), timer, trapsBounds: trapBounds };
}

/** Waits for the device first, since Dawn aborts a process that exits while it works. Nobody is left to hear of an error. */
export async function closeSession({ gpu, queue }: GpuSession): Promise<void> {
  await queue.finish().catch(() => {});
  gpu.device.destroy();
}
