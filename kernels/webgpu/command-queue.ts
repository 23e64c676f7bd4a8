import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { asBytes } from '../../shared/tensor/tensor.js';
import type { GpuContext } from './gpu-context.js';

/** GPUMapMode.READ, which is not a global under Node. */
const MAP_MODE_READ = 0x1;
const MAX_GROUPS_PER_AXIS = 65535;

/**
 * The most multiply-adds in a submission, unless one dispatch has more. Windows resets a GPU that takes 2 s over one,
 * and this takes a third of a second at the 50 GFLOP/s of an old integrated GPU.
 */
export const MAX_SUBMISSION_WORK = 2 ** 33;
/** Steps share a submission until it has this much in it. A larger one would keep the device waiting for the host. */
const FULL_SUBMISSION = { dispatches: 128, work: 2 ** 28 };
/** Submissions that may be queued ahead of the device. Bounds memory, and the wait when a task is cancelled. */
const MAX_IN_FLIGHT = 8;
/** The room for the inputs of the steps that share a submission. */
const UPLOAD_BYTES = 2 ** 21;
/** A larger read-back comes in pieces. */
export const MAX_READ_BYTES = 2 ** 24;

export interface Dispatch {
  readonly pipeline: GPUComputePipeline;
  readonly bindGroup: GPUBindGroup;
  readonly workgroups: number;
  /** An estimate, in multiply-adds. */
  readonly work: number;
}

/** The first `size` bytes of a buffer. */
export interface BufferRange {
  readonly buffer: GPUBuffer;
  readonly size: number;
}

/** What commands are queued for, such as a task's variables. A submission that fails leaves its error with each. */
export interface CommandOwner {
  failure?: CoveyError;
}

/** The commands that have not been submitted yet. */
interface Submission {
  readonly owners: Set<CommandOwner>;
  readonly findError: () => Promise<CoveyError | undefined>;
  encoder?: GPUCommandEncoder;
  pass?: GPUComputePassEncoder;
  dispatches: number;
  work: number;
  uploadedBytes: number;
}

/**
 * Runs commands in order, and decides where one submission ends and the next begins: small steps share one, and a long
 * step is cut into several. That changes no result.
 */
export class CommandQueue {
  #owners: readonly CommandOwner[] = [];
  #open: Submission | undefined;
  /** For each submission since the last wait, a promise that its owners have been told of its error, if it has one. */
  #inFlight: Promise<void>[] = [];
  #staging: GPUBuffer | undefined;

  private constructor(
    private readonly gpu: GpuContext,
    private readonly uploads: GPUBuffer,
  ) {}

  static async create(gpu: GpuContext): Promise<CommandQueue> {
    const [uploads] = await gpu.allocate([UPLOAD_BYTES]);
    return new CommandQueue(gpu, uploads);
  }

  /** Names the owners of the commands that follow, and throws if earlier commands of theirs have failed. */
  workFor(...owners: CommandOwner[]): void {
    this.#owners = owners;
    this.#throwIfFailed();
  }

  /** `writeBuffer` takes effect before the open submission, so data that must follow its commands is copied into place. */
  upload(buffer: GPUBuffer, data: ArrayBufferView): void {
    const bytes = asBytes(data);
    if ((this.#open?.uploadedBytes ?? 0) + bytes.length > UPLOAD_BYTES) this.#submit();
    const submission = this.#getSubmission();
    if (!submission.encoder) {
      this.gpu.device.queue.writeBuffer(buffer, 0, bytes);
      return;
    }
    this.gpu.device.queue.writeBuffer(this.uploads, submission.uploadedBytes, bytes);
    this.copy(this.uploads, submission.uploadedBytes, buffer, 0, bytes.length);
    submission.uploadedBytes += bytes.length;
  }

  copy(source: GPUBuffer, sourceOffset: number, target: GPUBuffer, targetOffset: number, bytes: number): void {
    this.getEncoder().copyBufferToBuffer(source, sourceOffset, target, targetOffset, bytes);
  }

  /** With `timestampWrites` the dispatch begins a new pass, since only a pass can be timed. */
  dispatch({ pipeline, bindGroup, workgroups, work }: Dispatch, timestampWrites?: GPUComputePassTimestampWrites): void {
    if (this.#open?.dispatches && this.#open.work + work > MAX_SUBMISSION_WORK) this.#submit();
    const submission = this.#getSubmission();
    if (timestampWrites || !submission.pass)
      submission.pass = this.getEncoder().beginComputePass(timestampWrites && { timestampWrites });
    const layers = Math.ceil(workgroups / MAX_GROUPS_PER_AXIS);
    submission.pass.setPipeline(pipeline);
    submission.pass.setBindGroup(0, bindGroup);
    submission.pass.dispatchWorkgroups(Math.ceil(workgroups / layers), layers);
    submission.dispatches++;
    submission.work += work;
    this.gpu.counters.dispatches++;
  }

  /** The encoder of the open submission, outside any pass. */
  getEncoder(): GPUCommandEncoder {
    const submission = this.#getSubmission();
    submission.pass?.end();
    submission.pass = undefined;
    submission.encoder ??= this.gpu.device.createCommandEncoder();
    return submission.encoder;
  }

  /** Ends a step whose results nobody waits for. */
  async endStep(): Promise<void> {
    const { dispatches = 0, work = 0 } = this.#open ?? {};
    if (dispatches >= FULL_SUBMISSION.dispatches || work >= FULL_SUBMISSION.work) this.#submit();
    if (this.#inFlight.length >= MAX_IN_FLIGHT) await this.finish();
  }

  /** Waits for all commands, and throws if those of the present owners have failed. */
  finish(): Promise<void> {
    return this.#submitAndWait(() => this.gpu.device.queue.onSubmittedWorkDone());
  }

  /** Copies to the host, with one wait for each `MAX_READ_BYTES`. */
  async read(sources: readonly BufferRange[]): Promise<ArrayBuffer[]> {
    const results = sources.map(({ size }) => new Uint8Array(size));
    const totalBytes = total(sources.map(({ size }) => size));
    for (let start = 0; start < totalBytes; start += MAX_READ_BYTES) {
      const length = Math.min(MAX_READ_BYTES, totalBytes - start);
      const parts = findParts(sources, start, length);
      const staging = await this.#getStagingBuffer(length);
      for (const { source, sourceOffset, offset, bytes } of parts)
        this.copy(sources[source].buffer, sourceOffset, staging, offset, bytes);
      try {
        await this.#submitAndWait(() => staging.mapAsync(MAP_MODE_READ, 0, length));
        const mapped = new Uint8Array(staging.getMappedRange(0, length));
        for (const { source, sourceOffset, offset, bytes } of parts)
          results[source].set(mapped.subarray(offset, offset + bytes), sourceOffset);
        this.gpu.counters.readBacks++;
      } finally {
        if (staging.mapState === 'mapped') staging.unmap();
      }
    }
    return results.map(({ buffer }) => buffer);
  }

  /** Destroys buffers once the commands so far have run. */
  free(buffers: Iterable<GPUBuffer>): void {
    for (const buffer of buffers) {
      this.#submit();
      this.gpu.destroy(buffer);
    }
  }

  #getSubmission(): Submission {
    this.#open ??= { owners: new Set(), findError: this.gpu.watchErrors(), dispatches: 0, work: 0, uploadedBytes: 0 };
    for (const owner of this.#owners) this.#open.owners.add(owner);
    return this.#open;
  }

  #submit(): void {
    if (!this.#open) return;
    const { owners, findError, encoder, pass } = this.#open;
    this.#open = undefined;
    if (encoder) {
      pass?.end();
      this.gpu.device.queue.submit([encoder.finish()]);
      this.gpu.counters.submissions++;
    }
    const tellOwners = (error: CoveyError | undefined) => {
      for (const owner of owners) owner.failure ??= error;
    };
    this.#inFlight.push(findError().catch(toGpuError).then(tellOwners));
  }

  async #submitAndWait(startWait: () => Promise<unknown>): Promise<void> {
    this.#submit();
    const [waited] = await this.gpu.wait(Promise.allSettled([startWait(), ...this.#inFlight.splice(0)]));
    this.#throwIfFailed();
    if (waited.status === 'rejected') throw toGpuError(waited.reason);
  }

  #throwIfFailed(): void {
    this.gpu.throwIfLost();
    for (const { failure } of this.#owners) if (failure) throw failure;
  }

  async #getStagingBuffer(bytes: number): Promise<GPUBuffer> {
    if (this.#staging && this.#staging.size >= bytes) return this.#staging;
    // No open command uses it, since each read is waited for.
    if (this.#staging) this.gpu.destroy(this.#staging);
    this.#staging = undefined;
    [this.#staging] = await this.gpu.allocate([2 ** Math.ceil(Math.log2(bytes))], 'staging');
    return this.#staging;
  }
}

const toGpuError = (error: unknown) => new CoveyError('failed', `WebGPU failed: ${getErrorMessage(error)}`);

/** With the sources laid end to end, the part of each that lies in the `length` bytes from `start` on. */
function findParts(sources: readonly BufferRange[], start: number, length: number) {
  const parts: { source: number; sourceOffset: number; offset: number; bytes: number }[] = [];
  let sourceStart = 0;
  for (const [source, { size }] of sources.entries()) {
    const from = Math.max(start, sourceStart);
    const to = Math.min(start + length, sourceStart + size);
    if (from < to) parts.push({ source, sourceOffset: from - sourceStart, offset: from - start, bytes: to - from });
    sourceStart += size;
  }
  return parts;
}
