import type { CommandQueue, Dispatch } from './command-queue.js';
import type { GpuContext } from './gpu-context.js';

/** The most that a query set may have. A dispatch takes two. */
const MAX_QUERIES = 4096;
const BYTES_PER_QUERY = 8;

/** The dispatches that share a label, and their time on the device. */
export interface KernelTime {
  dispatches: number;
  ms: number;
}

/** Times each dispatch with timestamp queries. Each then has a pass of its own, so a step as a whole is slower. */
export class KernelTimer {
  /** By label. A caller may clear it. */
  readonly times = new Map<string, KernelTime>();
  #labels: string[] = [];

  private constructor(
    private readonly queue: CommandQueue,
    private readonly querySet: GPUQuerySet,
    private readonly resolved: GPUBuffer,
  ) {}

  static async create(gpu: GpuContext, queue: CommandQueue): Promise<KernelTimer> {
    const querySet = await gpu.runChecked(() => gpu.device.createQuerySet({ type: 'timestamp', count: MAX_QUERIES }));
    const [resolved] = await gpu.allocate([MAX_QUERIES * BYTES_PER_QUERY], 'queries');
    return new KernelTimer(queue, querySet, resolved);
  }

  /** Runs the dispatches, waits for them, and adds their times to `times`. */
  async dispatchAll(dispatches: readonly Dispatch[], labels: readonly string[]): Promise<void> {
    for (const [i, dispatch] of dispatches.entries()) {
      const query = 2 * this.#labels.length;
      this.#labels.push(labels[i]);
      const { querySet } = this;
      this.queue.dispatch(dispatch, { querySet, beginningOfPassWriteIndex: query, endOfPassWriteIndex: query + 1 });
      if (query + 2 === MAX_QUERIES || i === dispatches.length - 1) await this.#collect();
    }
  }

  async #collect(): Promise<void> {
    const labels = this.#labels.splice(0);
    const queries = 2 * labels.length;
    this.queue.getEncoder().resolveQuerySet(this.querySet, 0, queries, this.resolved, 0);
    const [bytes] = await this.queue.read([{ buffer: this.resolved, size: queries * BYTES_PER_QUERY }]);
    const nanoseconds = new BigInt64Array(bytes);
    for (const [i, label] of labels.entries()) {
      const time = this.times.get(label) ?? { dispatches: 0, ms: 0 };
      time.dispatches++;
      // A device may reset its clock, which makes a duration negative.
      time.ms += Math.max(0, Number(nanoseconds[2 * i + 1] - nanoseconds[2 * i])) / 1e6;
      this.times.set(label, time);
    }
  }
}
