import { dataOf, GRID, labelOf, type Part, partsOf, type Total } from '../../methods/aggregation/totals.js';
import { type Fields, refuse } from '../../shared/fields.js';
import type { Reply } from '../../shared/wire.js';

/**
 * Floating-point addition depends on its order, and replies arrive in any order. So each weighted term is rounded to a
 * whole number of GRID steps, and whole numbers add exactly in float64. A term's multiples of CARRY go to a second
 * array, made only when one is that large, which keeps the sum exact for up to 2^17 terms of any size below MAX_TERM.
 */
const CARRY = 2 ** 36;
export const MAX_TERM = CARRY * CARRY * GRID;

class Accumulator {
  readonly #low: Float64Array;
  #high: Float64Array | undefined;

  constructor(length: number) {
    this.#low = new Float64Array(length);
  }

  add(values: ArrayLike<number>, weight: number): void {
    const [low, scale] = [this.#low, weight / GRID];
    for (let i = 0; i < low.length; i++) {
      let steps = Math.floor(values[i] * scale + 0.5);
      if (Math.abs(steps) >= CARRY) {
        const carry = Math.trunc(steps / CARRY);
        this.#high ??= new Float64Array(low.length);
        this.#high[i] += carry;
        steps -= carry * CARRY;
      }
      low[i] += steps;
    }
  }

  at(i: number): number {
    return ((this.#high ? this.#high[i] * CARRY : 0) + this.#low[i]) * GRID;
  }
}

/** The running total of replies. It holds one reply's worth of memory, however many it has taken. */
export class Sum {
  readonly #parts: readonly Part[];
  /** With the weight of the replies that held the part. */
  readonly #totals = new Map<Part, { values: Accumulator; weight: Accumulator }>();

  constructor(private readonly fields: Fields) {
    this.#parts = partsOf(fields);
  }

  /** Takes all of a reply, or throws and takes none of it. */
  add({ values, weight }: Reply): void {
    if (weight < GRID || weight > MAX_TERM) throw refuse(`its weight of ${weight} is out of range`);
    const terms = this.#parts.flatMap((part) => {
      const data = dataOf(values, part);
      return data ? [{ part, data, factor: this.fields[part.field].unweighted ? 1 : weight }] : [];
    });
    for (const { part, data, factor } of terms) {
      const limit = MAX_TERM / factor;
      for (let i = 0; i < data.length; i++)
        if (Math.abs(data[i]) > limit) throw refuse(`"${labelOf(part)}" is too large to add`);
    }
    for (const { part, data, factor } of terms) {
      const total = this.#totals.get(part) ?? { values: new Accumulator(data.length), weight: new Accumulator(1) };
      this.#totals.set(part, total);
      total.values.add(data, factor);
      total.weight.add([1], weight);
    }
  }

  get totals(): Total[] {
    return this.#parts.flatMap((part) => {
      const total = this.#totals.get(part);
      return total ? [{ ...part, weight: total.weight.at(0), at: (i: number) => total.values.at(i) }] : [];
    });
  }
}
