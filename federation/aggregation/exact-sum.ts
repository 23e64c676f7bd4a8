import { freeBuffer } from '../../shared/free-buffer.js';
import { total } from '../../shared/math.js';
import { countElements, int32, isTensor, magnitudeBound } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { type Fields, refuse } from '../fields.js';
import type { Reply } from '../wire.js';
import {
  formatPartLabel,
  getPartData,
  listParts,
  type PartTotal,
  type ReplyPart,
  SUM_RESOLUTION,
} from './reply-totals.js';

/**
 * Floating-point addition depends on its order, and replies arrive in any order. So each weighted term is rounded to a
 * whole number of SUM_RESOLUTION steps, and whole numbers add exactly in float64. A term's multiples of CARRY go to a second
 * array, made only when one is that large, which keeps the sum exact for up to 2^17 terms of any size below MAX_TERM.
 */
const CARRY = 2 ** 36;
export const MAX_TERM = CARRY * CARRY * SUM_RESOLUTION;

// The usual case has loops of its own, each of which sees one type of array. Unrolling halves the time.

function addSteps(low: Float64Array, values: Float32Array, scale: number): void {
  const { length } = low;
  let i = 0;
  for (; i < length % 4; i++) low[i] += Math.floor(values[i] * scale + 0.5);
  for (; i < length; i += 4) {
    low[i] += Math.floor(values[i] * scale + 0.5);
    low[i + 1] += Math.floor(values[i + 1] * scale + 0.5);
    low[i + 2] += Math.floor(values[i + 2] * scale + 0.5);
    low[i + 3] += Math.floor(values[i + 3] * scale + 0.5);
  }
}

function divideSteps(low: Float64Array, out: Float32Array, divisor: number): void {
  for (let i = 0, n = low.length; i < n; i++) out[i] = (low[i] * SUM_RESOLUTION) / divisor;
}

/** The most that `encode` makes of the replies to these fields: two arrays of float64 for each value, and for each weight. */
export const maxSumBytes = (fields: Fields) =>
  total(listParts(fields).map(({ spec }) => 16 * countElements(spec?.shape ?? []) + 2048));

class ExactVectorSum {
  readonly #low: Float64Array;
  #high: Float64Array | undefined;

  constructor(length: number) {
    this.#low = new Float64Array(length);
  }

  /** No value's magnitude is above `bound`. */
  add(values: ArrayLike<number>, weight: number, bound: number): void {
    const low = this.#low;
    const scale = weight / SUM_RESOLUTION;
    if (values instanceof Float32Array && bound * scale + 1 < CARRY) addSteps(low, values, scale);
    else this.#addWithCarry(values, scale);
  }

  #addWithCarry(values: ArrayLike<number>, scale: number): void {
    const low = this.#low;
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

  /** The exact sum as two arrays, of which the second may be missing. A tensor holds no float64, so each is given as its bits. */
  encode() {
    return [this.#low, this.#high].flatMap((steps) => (steps ? int32(new Int32Array(steps.buffer)) : []));
  }

  /** Checks what `encode` gave for `count` terms, and returns the function that adds it. */
  prepareMerge(encoded: unknown, count: number): (() => void) | undefined {
    const tensors = Array.isArray(encoded) && encoded.every(isTensor) ? encoded : [];
    if (
      tensors.length < 1 ||
      tensors.length > 2 ||
      tensors.some(({ dtype, data }) => dtype !== 'int32' || data.length !== 2 * this.#low.length)
    )
      return undefined;
    const arrays = tensors.map(({ data }) => new Float64Array(new Int32Array(data).buffer));
    if (!arrays.every((steps) => steps.every((value) => Number.isInteger(value) && Math.abs(value) <= count * CARRY)))
      return undefined;
    const [low, high] = arrays;
    return () => {
      for (let i = 0; i < low.length; i++) this.#low[i] += low[i];
      if (!high) return;
      this.#high ??= new Float64Array(low.length);
      for (let i = 0; i < low.length; i++) this.#high[i] += high[i];
    };
  }

  at(i: number): number {
    return ((this.#high ? this.#high[i] * CARRY : 0) + this.#low[i]) * SUM_RESOLUTION;
  }

  get divide(): PartTotal['divide'] {
    return this.#high ? undefined : (out, divisor) => divideSteps(this.#low, out, divisor);
  }

  free(): void {
    freeBuffer(this.#low);
    if (this.#high) freeBuffer(this.#high);
  }
}

/** The running total of replies. It holds one reply's worth of memory, however many it has taken. */
export class ExactReplySum {
  readonly #parts: readonly ReplyPart[];
  /** For each part, its weighted sum and the total weight of the replies that held it. */
  readonly #totals = new Map<ReplyPart, { values: ExactVectorSum; weight: ExactVectorSum }>();

  constructor(private readonly fields: Fields) {
    this.#parts = listParts(fields);
  }

  /** Takes all of a reply, or throws and takes none of it. */
  add({ values, weight }: Reply): void {
    if (weight < SUM_RESOLUTION || weight > MAX_TERM) throw refuse(`its weight of ${weight} is out of range`);
    const terms = this.#parts.flatMap((part) => {
      const data = getPartData(values, part);
      if (!data) return [];
      const factor = this.fields[part.field].unweighted ? 1 : weight;
      const bound = data instanceof Float32Array ? magnitudeBound(data) : Infinity;
      const limit = MAX_TERM / factor;
      for (let i = 0; bound > limit && i < data.length; i++)
        if (Math.abs(data[i]) > limit) throw refuse(`"${formatPartLabel(part)}" is too large to add`);
      return [{ part, data, factor, bound }];
    });
    for (const { part, data, factor, bound } of terms) {
      const total = this.#totals.get(part) ?? {
        values: new ExactVectorSum(data.length),
        weight: new ExactVectorSum(1),
      };
      this.#totals.set(part, total);
      total.values.add(data, factor, bound);
      total.weight.add([1], weight, 1);
    }
  }

  /** Encodes the exact sum, for a relay to send. */
  encode(): Uint8Array {
    return encodeTree(
      this.#parts.map((part) => {
        const total = this.#totals.get(part);
        return total ? { values: total.values.encode(), weight: total.weight.encode() } : null;
      }),
    );
  }

  /** Takes all of a relay's sum of `count` replies, or throws and takes none of it. */
  merge(bytes: Uint8Array, count: number): void {
    const encodedParts = decodeTree(bytes) as ({ values?: unknown; weight?: unknown } | null)[];
    if (!Array.isArray(encodedParts) || encodedParts.length !== this.#parts.length)
      throw refuse("it is no sum of this task's replies");
    const merges = this.#parts.flatMap((part, i) => {
      if (!encodedParts[i] && this.fields[part.field].partial) return [];
      const createTotal = () => ({
        values: new ExactVectorSum(countElements(part.spec?.shape ?? [])),
        weight: new ExactVectorSum(1),
      });
      const total = this.#totals.get(part) ?? createTotal();
      const weight = new ExactVectorSum(1);
      weight.prepareMerge(encodedParts[i]?.weight, count)?.();
      const adders = [
        total.values.prepareMerge(encodedParts[i]?.values, count),
        total.weight.prepareMerge(encodedParts[i]?.weight, count),
      ];
      if (adders.includes(undefined) || !(weight.at(0) > 0))
        throw refuse(`its sum of "${formatPartLabel(part)}" is malformed`);
      return [() => this.#totals.set(part, total), ...adders];
    });
    for (const merge of merges) merge?.();
  }

  get totals(): PartTotal[] {
    return this.#parts.flatMap((part) => {
      const total = this.#totals.get(part);
      if (!total) return [];
      const { values, weight } = total;
      return [{ ...part, weight: weight.at(0), at: (i: number) => values.at(i), divide: values.divide }];
    });
  }

  /** Its totals cannot be read after this. */
  free(): void {
    for (const { values } of this.#totals.values()) values.free();
    this.#totals.clear();
  }
}
