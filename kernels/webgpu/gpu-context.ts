import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { range, total } from '../../shared/math.js';
import {
  arrayTypes,
  asBytes,
  countBytes,
  countElements,
  type HostTensor,
  type TensorSpec,
  withData,
} from '../../shared/tensor/tensor.js';

/** GPUBufferUsage, GPUShaderStage and GPUMapMode, which are not globals under Node. */
const MAP_READ = 0x1;
const COPY_SRC = 0x4;
const COPY_DST = 0x8;
const UNIFORM = 0x40;
const STORAGE = 0x80;
const COMPUTE = 0x4;
const usages = { storage: STORAGE | COPY_SRC | COPY_DST, uniform: UNIFORM | COPY_DST, staging: MAP_READ | COPY_DST };

const MAX_CACHED_PIPELINES = 1024;
/** Submissions that may be queued ahead of the device. Bounds memory, and the wait when a task is cancelled. */
const MAX_IN_FLIGHT = 8;

/** Counts of work that are the same on any adapter, for tests and benchmarks. */
export interface GpuCounters {
  dispatches: number;
  submissions: number;
  readBacks: number;
  allocations: number;
  liveBuffers: number;
}

/** A tensor on the device. */
export interface GpuTensor {
  buffer: GPUBuffer;
  spec: TensorSpec;
}

/** Waits for the device's `work` to settle. See `pollWithSleep`. */
export type DeviceWaiter = <T>(work: Promise<T>) => Promise<T>;

/** A device, with its errors turned into exceptions and its work counted. */
export class GpuContext {
  readonly counters: GpuCounters = { dispatches: 0, submissions: 0, readBacks: 0, allocations: 0, liveBuffers: 0 };
  readonly #pipelines = new Map<string, Promise<GPUComputePipeline>>();
  #failure: string | undefined;
  #inFlight = 0;

  constructor(
    readonly device: GPUDevice,
    readonly wait: DeviceWaiter = (work) => work,
  ) {
    device.addEventListener('uncapturederror', (event) => {
      this.#failure ??= (event as GPUUncapturedErrorEvent).error.message;
    });
    void device.lost.then(({ message }) => {
      this.#failure ??= `the device was lost: ${message}`;
    });
  }

  allocate(elements: number, usage: keyof typeof usages = 'storage'): GPUBuffer {
    const size = Math.ceil(Math.max(elements, 1) / 4) * 16;
    const limit = this.device.limits.maxStorageBufferBindingSize;
    if (usage === 'storage' && size > limit) {
      const mib = (bytes: number) => `${Math.round(bytes / 2 ** 20)} MiB`;
      throw new CoveyError(
        'failed',
        `A tensor of ${mib(size)} is over this GPU's limit of ${mib(limit)}. Use a smaller batch, or the cpu back end.`,
      );
    }
    this.counters.allocations++;
    this.counters.liveBuffers++;
    return this.device.createBuffer({ size, usage: usages[usage] });
  }

  free(buffer: GPUBuffer): void {
    this.counters.liveBuffers--;
    buffer.destroy();
  }

  upload(buffer: GPUBuffer, data: ArrayBufferView): void {
    this.device.queue.writeBuffer(buffer, 0, asBytes(data));
  }

  /** A pipeline that binds a uniform, a buffer to write, and `reads` buffers to read. */
  pipeline(code: string, reads: number): Promise<GPUComputePipeline> {
    const cached = this.#pipelines.get(code);
    if (cached) return cached;
    const { device } = this;
    const types: GPUBufferBindingType[] = [
      'uniform',
      'storage',
      ...range(reads).map(() => 'read-only-storage' as const),
    ];
    const entries = types.map((type, binding) => ({ binding, visibility: COMPUTE, buffer: { type } }));
    const layout = device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] });
    const pipeline = device
      .createComputePipelineAsync({ layout, compute: { module: device.createShaderModule({ code }) } })
      .catch((error) => {
        throw new CoveyError('failed', `WebGPU could not compile a kernel: ${this.#failure ?? getErrorMessage(error)}`);
      });
    if (this.#pipelines.size >= MAX_CACHED_PIPELINES) this.#pipelines.clear();
    this.#pipelines.set(code, pipeline);
    return pipeline;
  }

  async submit(encoder: GPUCommandEncoder): Promise<void> {
    this.counters.submissions++;
    this.device.queue.submit([encoder.finish()]);
    if (++this.#inFlight >= MAX_IN_FLIGHT) await this.waitForIdle();
  }

  /** Waits for all submitted work, and throws if any of it failed. */
  async waitForIdle(): Promise<void> {
    await this.wait(this.device.queue.onSubmittedWorkDone());
    this.#inFlight = 0;
    if (this.#failure) throw new CoveyError('failed', `WebGPU failed: ${this.#failure}`);
  }

  /** Copies tensors to the host, all in one transfer. */
  async download(sources: readonly GpuTensor[]): Promise<HostTensor[]> {
    if (sources.length === 0) return [];
    const staging = this.allocate(total(sources.map(({ spec }) => countElements(spec.shape))), 'staging');
    try {
      return await this.submitAndRead(this.device.createCommandEncoder(), sources, staging);
    } finally {
      this.free(staging);
    }
  }

  /** Ends a submission with a transfer through `staging`, which can then be used again. */
  async submitAndRead(
    encoder: GPUCommandEncoder,
    sources: readonly GpuTensor[],
    staging: GPUBuffer,
  ): Promise<HostTensor[]> {
    const offsets = [0];
    for (const { spec } of sources) offsets.push(offsets[offsets.length - 1] + countBytes(spec));
    for (const [i, { buffer }] of sources.entries())
      encoder.copyBufferToBuffer(buffer, 0, staging, offsets[i], offsets[i + 1] - offsets[i]);
    await this.submit(encoder);
    await this.waitForIdle();
    await staging.mapAsync(MAP_READ);
    this.counters.readBacks++;
    try {
      const mapped = staging.getMappedRange();
      return sources.map(({ spec }, i) =>
        withData(spec, new arrayTypes[spec.dtype](mapped.slice(offsets[i], offsets[i + 1]))),
      );
    } finally {
      staging.unmap();
    }
  }
}
