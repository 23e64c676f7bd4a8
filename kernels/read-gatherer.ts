import type { Tensors } from '../shared/tensor/tensor.js';
import type { StoreRead } from './backend.js';

/**
 * Holds reads back until every open scope is waiting for one, and then makes them together. On a GPU each read ends a
 * submission and waits for it, which costs more than all the steps of a small model.
 */
export class ReadGatherer {
  #waiting: { read: StoreRead; resolve(result: Promise<Tensors>): void }[] = [];

  constructor(
    private readonly readAll: (reads: readonly StoreRead[]) => Promise<Tensors[]>,
    private readonly countOpenScopes: () => number,
  ) {}

  read(read: StoreRead): Promise<Tensors> {
    return new Promise((resolve) => {
      this.#waiting.push({ read, resolve });
      this.flushIfComplete();
    });
  }

  /** Must also be called when a scope ends, since the others may be waiting only for that one. */
  flushIfComplete(): void {
    if (this.#waiting.length === 0 || this.#waiting.length < this.countOpenScopes()) return;
    const gathered = this.#waiting.splice(0);
    const results = this.readAll(gathered.map(({ read }) => read));
    for (const [i, { resolve }] of gathered.entries()) resolve(results.then((all) => all[i]));
  }
}
