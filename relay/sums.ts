import type { Instance } from '../methods/instance.js';
import type { Assignment } from '../protos/messages.js';
import { Sum } from '../server/rounds/sum.js';

export interface Summand {
  readonly assignment: Assignment;
  readonly keptState: boolean;
}

/** The replies to one task that have been added up here and not yet sent. `only` is the reply itself, while there is just one. */
interface Batch {
  readonly sum: Sum;
  readonly summands: Summand[];
  readonly timer: ReturnType<typeof setTimeout>;
  only?: Uint8Array;
}

export const turnOf = ({ round, turn }: Assignment) => `${round}-${turn}`;

/** Adds up replies on the server's own grid, so that the server's total has the same bits as if it had added each. */
export class PartialSums {
  readonly #batches = new Map<string, Batch>();

  /** `send` is given the exact sum of several replies, or else one reply as it came. */
  constructor(
    private readonly holdMs: number,
    private readonly send: (summands: readonly Summand[], bytes: Uint8Array) => void,
  ) {}

  /** Takes all of a reply, or throws a `payload` error and takes none of it. */
  add({ routes }: Instance, summand: Summand, bytes: Uint8Array): void {
    const turn = turnOf(summand.assignment);
    const route = routes.get(summand.assignment.task);
    if (!route) throw new RangeError('The method has no such task');
    const batch = this.#batches.get(turn);
    const sum = batch?.sum ?? new Sum(route.fields);
    sum.add(route.receive(bytes));
    this.#batches.set(
      turn,
      batch
        ? { ...batch, only: undefined }
        : { sum, summands: [], only: bytes, timer: setTimeout(() => this.flush(turn), this.holdMs) },
    );
    this.#batches.get(turn)?.summands.push(summand);
  }

  flush(turn: string): void {
    const batch = this.#take(turn);
    if (batch) this.send(batch.summands, batch.only ?? batch.sum.encode());
    batch?.sum.free();
  }

  /** What is lost with them is asked for again. */
  clear(): void {
    for (const turn of this.#batches.keys()) this.#take(turn)?.sum.free();
  }

  #take(turn: string): Batch | undefined {
    const batch = this.#batches.get(turn);
    clearTimeout(batch?.timer);
    this.#batches.delete(turn);
    return batch;
  }
}
