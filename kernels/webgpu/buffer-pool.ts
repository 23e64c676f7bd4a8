import { range } from '../../shared/math.js';
import type { CommandQueue } from './command-queue.js';
import { alignBytes, BUFFER_ALIGNMENT, type GpuContext } from './gpu-context.js';

/** A buffer that has to grow does so by at least this factor, so that sizes which creep up seldom allocate. */
const GROWTH_FACTOR = 1.25;
/** `shrink` frees a buffer that is more than this many times as large as is needed. */
const MAX_OVERSIZE = 1.5;

/** Buffers that a program may use during each of its runs. They keep nothing from one run to the next. */
export interface Lease {
  /** In the order in which they were asked for. */
  readonly buffers: readonly GPUBuffer[];
  /** The sizes that were asked for, in bytes and largest first, each with its buffer. */
  readonly ranked: readonly { readonly bytes: number; readonly buffer: GPUBuffer }[];
}

/**
 * The buffers for the inputs and temporaries of all programs. Runs follow one another on the device, so each may use
 * the whole pool: its nth largest request gets the pool's nth buffer. The pool is thus about as large as the largest
 * program needs, however many there are.
 */
export class BufferPool {
  readonly #buffers: (GPUBuffer | undefined)[] = [];
  /** The most bytes that were needed of each buffer since the last `shrink`, and between the last two. */
  #needed: number[] = [];
  #neededBefore: number[] = [];

  constructor(
    private readonly gpu: GpuContext,
    private readonly queue: CommandQueue,
  ) {}

  /** May replace buffers, which ends the leases that have them. */
  async lease(byteSizes: readonly number[]): Promise<Lease> {
    const order = range(byteSizes.length).sort((a, b) => byteSizes[b] - byteSizes[a]);
    await this.#grow(order.map((request) => byteSizes[request]));
    const ranked = order.map((request, rank) => ({
      bytes: alignBytes(byteSizes[request]),
      buffer: this.#buffers[rank] as GPUBuffer,
    }));
    const buffers: GPUBuffer[] = [];
    for (const [rank, request] of order.entries()) buffers[request] = ranked[rank].buffer;
    const lease = { buffers, ranked };
    this.#recordUse(lease);
    return lease;
  }

  /** Whether a lease still holds, for one more run. */
  renew(lease: Lease): boolean {
    const holds = lease.ranked.every(({ buffer }, rank) => buffer === this.#buffers[rank]);
    if (holds) this.#recordUse(lease);
    return holds;
  }

  /** Call this when a task ends. It keeps what this task and the one before needed, since training and evaluation alternate. */
  shrink(): void {
    if (this.#needed.length === 0) return;
    for (const [rank, buffer] of this.#buffers.entries()) {
      const needed = Math.max(this.#needed[rank] ?? 0, this.#neededBefore[rank] ?? 0);
      if (buffer && buffer.size > needed * MAX_OVERSIZE) this.#free(rank);
    }
    this.#neededBefore = this.#needed;
    this.#needed = [];
  }

  /** Frees every buffer. */
  clear(): void {
    for (const rank of this.#buffers.keys()) this.#free(rank);
  }

  #recordUse({ ranked }: Lease): void {
    for (const [rank, { bytes }] of ranked.entries()) this.#needed[rank] = Math.max(this.#needed[rank] ?? 0, bytes);
  }

  async #grow(rankedSizes: readonly number[]): Promise<void> {
    const getSize = (rank: number) => this.#buffers[rank]?.size ?? 0;
    const limit = this.gpu.device.limits.maxStorageBufferBindingSize;
    const tooSmall = range(rankedSizes.length).filter((rank) => getSize(rank) < rankedSizes[rank]);
    const grownSize = (rank: number) =>
      Math.min(alignBytes(getSize(rank) * GROWTH_FACTOR), limit - (limit % BUFFER_ALIGNMENT));
    const sizes = tooSmall.map((rank) => Math.max(rankedSizes[rank], grownSize(rank)));
    for (const rank of tooSmall) this.#free(rank);
    const buffers = await this.gpu.allocate(sizes);
    for (const [i, rank] of tooSmall.entries()) this.#buffers[rank] = buffers[i];
  }

  #free(rank: number): void {
    const buffer = this.#buffers[rank];
    if (buffer) this.queue.free([buffer]);
    this.#buffers[rank] = undefined;
  }
}
