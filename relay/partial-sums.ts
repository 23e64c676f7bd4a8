import { ExactSum } from '../federation/aggregation/exact-sum.js';
import type { MethodInstance } from '../jobs/instance.js';
import type { Assignment } from '../protos/messages.js';

export interface Summand {
  readonly assignment: Assignment;
  readonly keptState: boolean;
}

/** The replies to one task that have been added up here and not yet sent. `only` is the reply itself, while there is just one. */
interface PendingSum {
  readonly sum: ExactSum;
  readonly summands: Summand[];
  readonly timer: ReturnType<typeof setTimeout>;
  only?: Uint8Array;
}

export const getTurnKey = ({ round, turn }: Assignment) => `${round}-${turn}`;

/** Adds up replies on the server's own grid, so that the server's total has the same bits as if it had added each. */
export class PartialSums {
  readonly #batches = new Map<string, PendingSum>();

  /** `send` is given the exact sum of several replies, or else one reply as it came. */
  constructor(
    private readonly holdMs: number,
    private readonly send: (summands: readonly Summand[], bytes: Uint8Array) => void,
  ) {}

  /** Takes all of a reply, or throws a `payload` error and takes none of it. */
  add({ pipelines }: MethodInstance, summand: Summand, bytes: Uint8Array): void {
    const turnKey = getTurnKey(summand.assignment);
    const pipeline = pipelines.get(summand.assignment.task);
    if (!pipeline) throw new RangeError('The method has no such task');
    const batch = this.#batches.get(turnKey);
    const sum = batch?.sum ?? new ExactSum(pipeline.fields);
    sum.add(pipeline.receive(bytes));
    this.#batches.set(
      turnKey,
      batch
        ? { ...batch, only: undefined }
        : { sum, summands: [], only: bytes, timer: setTimeout(() => this.flush(turnKey), this.holdMs) },
    );
    this.#batches.get(turnKey)?.summands.push(summand);
  }

  flush(turnKey: string): void {
    const batch = this.#removeBatch(turnKey);
    if (batch) this.send(batch.summands, batch.only ?? batch.sum.encode());
    batch?.sum.free();
  }

  /** What is lost with them is asked for again. */
  clear(): void {
    for (const turnKey of this.#batches.keys()) this.#removeBatch(turnKey)?.sum.free();
  }

  #removeBatch(turnKey: string): PendingSum | undefined {
    const batch = this.#batches.get(turnKey);
    clearTimeout(batch?.timer);
    this.#batches.delete(turnKey);
    return batch;
  }
}
