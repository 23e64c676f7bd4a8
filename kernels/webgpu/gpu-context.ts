import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { asBytes } from '../../shared/tensor/tensor.js';

/** GPUBufferUsage and GPUShaderStage, which are not globals under Node. */
const MAP_READ = 0x1;
const COPY_SRC = 0x4;
const COPY_DST = 0x8;
const UNIFORM = 0x40;
const STORAGE = 0x80;
const QUERY_RESOLVE = 0x200;
const COMPUTE = 0x4;
const usages = {
  storage: STORAGE | COPY_SRC | COPY_DST,
  uniform: UNIFORM | COPY_DST,
  staging: MAP_READ | COPY_DST,
  queries: QUERY_RESOLVE | COPY_SRC,
};

/** Every buffer is a whole number of four-element vectors, so that a kernel may load its last elements as one. */
export const BUFFER_ALIGNMENT = 16;

export const alignBytes = (bytes: number, alignment = BUFFER_ALIGNMENT) =>
  Math.ceil(Math.max(bytes, 1) / alignment) * alignment;

const MAX_CACHED_PIPELINES = 1024;

/** Counts of work that are the same on any adapter, for tests and benchmarks. */
export interface GpuCounters {
  dispatches: number;
  submissions: number;
  readBacks: number;
  allocations: number;
  liveBuffers: number;
}

/** The bytes in all of a device's buffers. A caller may set `peakBytes` to `liveBytes`, to measure from then on. */
export interface GpuMemoryUse {
  liveBytes: number;
  peakBytes: number;
}

/** A new buffer holds this many bytes of zeros, or these arrays one after another. */
export type BufferContent = number | readonly ArrayBufferView[];

/** Waits for the device's `work` to settle. See `pollWithSleep`. */
export type DeviceWaiter = <T>(work: Promise<T>) => Promise<T>;

const formatMiB = (bytes: number) => `${Math.round(bytes / 2 ** 20)} MiB`;

export class OutOfMemoryError extends CoveyError {
  constructor(neededBytes: number) {
    const advice = 'Use a smaller batch or model, or the cpu back end.';
    super('failed', `The GPU is out of memory: Covey needs at least ${formatMiB(neededBytes)}. ${advice}`);
  }
}

/** A device's buffers and pipelines. An error becomes an exception in the call that caused it, and is not kept. */
export class GpuContext {
  readonly counters: GpuCounters = { dispatches: 0, submissions: 0, readBacks: 0, allocations: 0, liveBuffers: 0 };
  readonly memory: GpuMemoryUse = { liveBytes: 0, peakBytes: 0 };
  /** By source, least recently used first. */
  readonly #pipelines = new Map<string, Promise<GPUComputePipeline>>();
  #loss: CoveyError | undefined;

  constructor(
    readonly device: GPUDevice,
    readonly wait: DeviceWaiter = (work) => work,
  ) {
    void device.lost.then(({ message }) => {
      this.#loss = new CoveyError('lost', `WebGPU failed: the device was lost: ${message}`);
    });
  }

  /** Calls on a lost device do nothing, and raise no error. */
  throwIfLost(): void {
    if (this.#loss) throw this.#loss;
  }

  /** Opens error scopes. The function that it returns closes them, and gives the error that they caught, if any. */
  watchErrors(): () => Promise<CoveyError | undefined> {
    const { device } = this;
    device.pushErrorScope('validation');
    device.pushErrorScope('out-of-memory');
    return async () => {
      const { liveBytes } = this.memory;
      const [outOfMemory, invalid] = await Promise.all([device.popErrorScope(), device.popErrorScope()]);
      // Each use of a buffer that could not be made is invalid too, so this error comes first.
      if (outOfMemory) return new OutOfMemoryError(liveBytes);
      return invalid ? new CoveyError('failed', `WebGPU failed: ${invalid.message}`) : undefined;
    };
  }

  /** Runs WebGPU calls that queue no commands, and throws if one of them fails. */
  async runChecked<T>(calls: () => T): Promise<T> {
    const findError = this.watchErrors();
    let result: T;
    let pendingError: Promise<CoveyError | undefined>;
    try {
      result = calls();
    } finally {
      pendingError = findError();
    }
    const error = await pendingError;
    this.throwIfLost();
    if (error) throw error;
    return result;
  }

  /** Makes all of the buffers, or none. */
  async allocate(contents: readonly BufferContent[], usage: keyof typeof usages = 'storage'): Promise<GPUBuffer[]> {
    if (contents.length === 0) return [];
    const buffers: GPUBuffer[] = [];
    try {
      await this.runChecked(() => {
        for (const content of contents) buffers.push(this.#createBuffer(content, usage));
      });
      return buffers;
    } catch (error) {
      for (const buffer of buffers) this.destroy(buffer);
      throw error;
    }
  }

  /** Only for a buffer that no unsubmitted command uses. See `CommandQueue.free`. */
  destroy(buffer: GPUBuffer): void {
    this.counters.liveBuffers--;
    this.memory.liveBytes -= buffer.size;
    buffer.destroy();
  }

  /** `bindings` has the type of each binding of group 0. */
  getPipeline(code: string, bindings: readonly GPUBufferBindingType[]): Promise<GPUComputePipeline> {
    const pipeline = this.#pipelines.get(code) ?? this.#compile(code, bindings);
    this.#pipelines.delete(code);
    this.#pipelines.set(code, pipeline);
    if (this.#pipelines.size > MAX_CACHED_PIPELINES) {
      const [oldest] = this.#pipelines.keys();
      this.#pipelines.delete(oldest);
    }
    return pipeline;
  }

  #createBuffer(content: BufferContent, usage: keyof typeof usages): GPUBuffer {
    const parts = typeof content === 'number' ? [] : content;
    const size = alignBytes(typeof content === 'number' ? content : total(parts.map((part) => part.byteLength)));
    const limit = this.device.limits.maxStorageBufferBindingSize;
    if (size > limit) {
      throw new CoveyError(
        'failed',
        `A tensor of ${formatMiB(size)} is over this GPU's limit of ${formatMiB(limit)}. Use a smaller batch, or the cpu back end.`,
      );
    }
    const buffer = this.device.createBuffer({ size, usage: usages[usage] });
    this.counters.allocations++;
    this.counters.liveBuffers++;
    this.memory.liveBytes += size;
    this.memory.peakBytes = Math.max(this.memory.peakBytes, this.memory.liveBytes);
    let offset = 0;
    for (const part of parts) {
      this.device.queue.writeBuffer(buffer, offset, asBytes(part));
      offset += part.byteLength;
    }
    return buffer;
  }

  async #compile(code: string, bindings: readonly GPUBufferBindingType[]): Promise<GPUComputePipeline> {
    const { device } = this;
    const entries = bindings.map((type, binding) => ({ binding, visibility: COMPUTE, buffer: { type } }));
    try {
      const descriptor = await this.runChecked(() => ({
        layout: device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] }),
        compute: { module: device.createShaderModule({ code }) },
      }));
      return await device.createComputePipelineAsync(descriptor);
    } catch (error) {
      this.#pipelines.delete(code);
      this.throwIfLost();
      throw new CoveyError('failed', `A kernel did not compile. ${getErrorMessage(error)}`);
    }
  }
}
