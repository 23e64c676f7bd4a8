import { refuse, type SummableFields, type Values } from '../shared/fields.js';
import { mapValues } from '../shared/records.js';
import { type HostTensor, type TensorSpec, type Tensors, zeros } from '../shared/tensor.js';
import type { Reply } from '../shared/wire.js';

/**
 * Floating-point addition depends on its order, and replies arrive in any order. So each weighted term is rounded to a
 * whole number of GRID steps, and whole numbers add exactly in float64. A term's multiples of CARRY go to a second
 * array, made only when one is that large, which keeps the sum exact for up to 2^17 terms of any size below MAX_TERM.
 */
const GRID = 2 ** -24;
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

/** One number or one tensor, with the weight of the replies that held it. */
interface Total {
  spec?: TensorSpec;
  values: Accumulator;
  weight: Accumulator;
}

/** The running total of replies. It holds one reply's worth of memory, however many it has taken. */
export class Sum<F extends SummableFields> {
  /** By field, then by tensor; a number is under ''. */
  readonly #totals: Record<string, Map<string, Total>>;

  constructor(readonly fields: F) {
    for (const [name, { kind }] of Object.entries(fields)) {
      if (kind !== 'tensors' && kind !== 'number')
        throw new TypeError(`The field "${name}" holds ${kind}, which cannot be summed`);
    }
    this.#totals = mapValues(fields, () => new Map());
  }

  /** Takes all of a reply, or throws and takes none of it. */
  add({ values, weight }: Reply<F>): void {
    if (weight < GRID || weight > MAX_TERM) throw refuse(`its weight of ${weight} is out of range`);
    const terms = Object.entries(values as Record<string, number | Tensors>).flatMap(([field, value]) => {
      const parts: [string, Partial<HostTensor>][] = typeof value === 'number' ? [['', {}]] : Object.entries(value);
      return parts.map(([name, { data, ...spec }]) => ({
        field,
        name,
        spec: data && (spec as TensorSpec),
        data: data ?? [value as number],
      }));
    });
    const weightOf = (field: string) => (this.fields[field].unweighted ? 1 : weight);
    for (const { field, name, data } of terms) {
      const limit = MAX_TERM / weightOf(field);
      for (let i = 0; i < data.length; i++) {
        if (Math.abs(data[i]) > limit) throw refuse(`"${name ? `${field}/${name}` : field}" is too large to add`);
      }
    }
    for (const { field, name, spec, data } of terms) {
      const total = this.#totals[field].get(name) ?? {
        spec,
        values: new Accumulator(data.length),
        weight: new Accumulator(1),
      };
      this.#totals[field].set(name, total);
      total.values.add(data, weightOf(field));
      total.weight.add([1], weight);
    }
  }

  /** Counters are rounded, and stay integers. */
  result(how: 'sum' | 'mean'): Values<F> {
    const finish = ({ spec, values, weight }: Total, field: string): number | HostTensor => {
      const divisor = how === 'mean' && !this.fields[field].unweighted ? weight.at(0) : 1;
      if (!spec) return values.at(0) / divisor;
      const tensor = zeros(spec);
      const { data, dtype } = tensor;
      for (let i = 0; i < data.length; i++)
        data[i] = dtype === 'int32' ? Math.round(values.at(i) / divisor) : values.at(i) / divisor;
      return tensor;
    };
    return mapValues(this.#totals, (totals, field) => {
      const parts = mapValues(Object.fromEntries([...totals].sort(([a], [b]) => (a < b ? -1 : 1))), (total) =>
        finish(total, field),
      );
      return this.fields[field].kind === 'number' ? parts[''] : parts;
    }) as Values<F>;
  }
}
