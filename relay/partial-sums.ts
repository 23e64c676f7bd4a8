import { ExactReplySum } from '../federation/aggregation/exact-sum.js';
import type { MethodInstance } from '../jobs/instance.js';
import type { Assignment } from '../protos/messages.js';
import type { ClientReports } from '../server/run/client-reports.js';

export interface Summand {
  readonly assignment: Assignment;
  readonly keptState: boolean;
}

/** The replies to one task that have been added up here and not yet sent. */
interface PendingSum {
  readonly sum: ExactReplySum;
  readonly summands: Summand[];
  readonly timer: ReturnType<typeof setTimeout>;
  /** The reply itself, while there is just one. It is smaller than its exact sum. */
  onlyReply?: Uint8Array;
}

/** Names one task of one round. */
export const getTurnKey = ({ round, turn }: Assignment) => `${round}-${turn}`;

/** Adds up replies with the server's own rounding, so that the server's total has the same bits as if it had added each. */
export class PartialSums {
  readonly #batches = new Map<string, PendingSum>();

  /** `send` is given the exact sum of several replies, or else one reply as it came. */
  constructor(
    private readonly holdMs: number,
    private readonly send: (summands: readonly Summand[], bytes: Uint8Array) => void,
  ) {}

  /** Takes all of a reply, or throws a `payload` error and takes none of it. */
  add({ pipelines }: MethodInstance, summand: Summand, bytes: Uint8Array, reports: ClientReports): void {
    const turnKey = getTurnKey(summand.assignment);
    const pipeline = pipelines.get(summand.assignment.task);
    if (!pipeline) throw new RangeError('The method has no such task');
    const batch = this.#batches.get(turnKey);
    const sum = batch?.sum ?? new ExactReplySum(pipeline.fields);
    sum.add(reports.limitWeight(pipeline.task, summand.assignment.clientId, pipeline.receive(bytes)));
    if (batch) {
      batch.summands.push(summand);
      batch.onlyReply = undefined;
    } else {
      const timer = setTimeout(() => this.flush(turnKey), this.holdMs);
      this.#batches.set(turnKey, { sum, summands: [summand], onlyReply: bytes, timer });
    }
  }

  flush(turnKey: string): void {
    const batch = this.#removeBatch(turnKey);
    if (!batch) return;
    this.send(batch.summands, batch.onlyReply ?? batch.sum.encode());
    batch.sum.free();
  }

  /** Drops the unsent sums. The server asks for their replies again. */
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
