import { type Fields, refuse } from '../../shared/fields.js';
import type { Shape } from '../../shared/secure/masks.js';
import { countOf } from '../../shared/tensor.js';
import type { Reply } from '../../shared/wire.js';
import type { SecureOptions } from './options.js';
import { dataOf, type Part, partsOf, type Total } from './totals.js';

export type Limits = Pick<SecureOptions, 'range' | 'maxWeight' | 'resolution'>;

const maxStepsOf = ({ range, maxWeight, resolution }: Limits) => Math.floor((range * maxWeight) / resolution + 0.5);

/** The most terms that a signed integer of so many words can add up. */
export function largestCohort(limits: Limits, words: Shape['words'] = 2): number {
  const steps = maxStepsOf(limits);
  return Number.isSafeInteger(steps) ? Number((2n ** BigInt(32 * words - 1) - 1n) / BigInt(steps)) : 0;
}

const WORD = 2 ** 32;

/**
 * A reply as a vector of whole numbers, wide enough that a cohort's sum cannot wrap. It has the number of values that
 * were clipped, and then for each part its weight and its weighted values. At the default resolution it rounds as a
 * plain sum does.
 */
export class FixedPoint implements Shape {
  readonly length: number;
  readonly words: Shape['words'];
  readonly #parts: readonly (Part & { readonly start: number })[];

  constructor(
    private readonly fields: Fields,
    private readonly limits: Limits,
    cohort: number,
  ) {
    let length = 1;
    this.#parts = partsOf(fields).map((part) => {
      const start = length;
      length += 1 + countOf(part.spec?.shape ?? []);
      return { ...part, start };
    });
    this.length = length;
    this.words = cohort <= largestCohort(limits, 1) ? 1 : 2;
  }

  encode({ values, weight }: Reply): Uint32Array {
    const { maxWeight, resolution } = this.limits;
    if (weight > maxWeight || weight < resolution)
      throw refuse('its weight is outside what privacy.secureAggregation allows: see maxWeight and resolution');
    const vector = new Uint32Array(this.length * this.words);
    const most = maxStepsOf(this.limits);
    const wide = this.words === 2;
    let clipped = 0;
    const write = (place: number, value: number) => {
      let steps = Math.floor(value + 0.5);
      if (Math.abs(steps) > most) {
        steps = Math.sign(steps) * most;
        clipped++;
      }
      vector[wide ? 2 * place : place] = steps;
      if (wide) vector[2 * place + 1] = Math.floor(steps / WORD);
    };
    for (const part of this.#parts) {
      const data = dataOf(values, part);
      if (!data) continue;
      const scale = (this.fields[part.field].unweighted ? 1 : weight) / resolution;
      write(part.start, weight / resolution);
      for (let i = 0; i < data.length; i++) write(part.start + 1 + i, data[i] * scale);
    }
    write(0, clipped);
    return vector;
  }

  decode(sum: Uint32Array): { totals: Total[]; clipped: number } {
    const { resolution } = this.limits;
    const read =
      this.words === 1
        ? (place: number) => sum[place] | 0
        : (place: number) => (sum[2 * place + 1] | 0) * WORD + sum[2 * place];
    const totals = this.#parts.map(({ start, ...part }) => ({
      ...part,
      weight: read(start) * resolution,
      at: (i: number) => read(start + 1 + i) * resolution,
    }));
    return { totals: totals.filter(({ weight }) => weight > 0), clipped: read(0) };
  }
}
