import { countElements } from '../../shared/tensor/tensor.js';
import type { SecureAggregationOptions } from '../aggregation/options.js';
import { getPartData, listParts, type PartTotal, type ReplyPart } from '../aggregation/reply-totals.js';
import { type Fields, refuse } from '../fields.js';
import type { Reply } from '../wire.js';
import type { MaskedVectorShape } from './masks.js';

export type FixedPointLimits = Pick<SecureAggregationOptions, 'range' | 'maxWeight' | 'resolution'>;

const computeMaxSteps = ({ range, maxWeight, resolution }: FixedPointLimits) =>
  Math.floor((range * maxWeight) / resolution + 0.5);

/** The most terms that a signed integer of so many words can add up. */
export function maxCohortSize(limits: FixedPointLimits, words: MaskedVectorShape['words'] = 2): number {
  const steps = computeMaxSteps(limits);
  return Number.isSafeInteger(steps) ? Number((2n ** BigInt(32 * words - 1) - 1n) / BigInt(steps)) : 0;
}

const WORD_MODULUS = 2 ** 32;

/**
 * A reply as a vector of whole numbers, wide enough that a cohort's sum cannot wrap. It has the number of values that
 * were clipped, and then for each part its weight and its weighted values. At the default resolution it rounds as a
 * plain sum does.
 */
export class FixedPointCodec implements MaskedVectorShape {
  readonly length: number;
  readonly words: MaskedVectorShape['words'];
  readonly #parts: readonly (ReplyPart & { readonly start: number })[];

  constructor(
    private readonly fields: Fields,
    private readonly limits: FixedPointLimits,
    cohortSize: number,
  ) {
    let length = 1;
    this.#parts = listParts(fields).map((part) => {
      const start = length;
      length += 1 + countElements(part.spec?.shape ?? []);
      return { ...part, start };
    });
    this.length = length;
    this.words = cohortSize <= maxCohortSize(limits, 1) ? 1 : 2;
  }

  encode({ values, weight }: Reply): Uint32Array {
    const { maxWeight, resolution } = this.limits;
    if (weight > maxWeight || weight < resolution)
      throw refuse('its weight is outside what privacy.secureAggregation allows: see maxWeight and resolution');
    const vector = new Uint32Array(this.length * this.words);
    const maxSteps = computeMaxSteps(this.limits);
    const isTwoWords = this.words === 2;
    let clipped = 0;
    const write = (index: number, value: number) => {
      let steps = Math.floor(value + 0.5);
      if (Math.abs(steps) > maxSteps) {
        steps = Math.sign(steps) * maxSteps;
        clipped++;
      }
      vector[isTwoWords ? 2 * index : index] = steps;
      if (isTwoWords) vector[2 * index + 1] = Math.floor(steps / WORD_MODULUS);
    };
    for (const part of this.#parts) {
      const data = getPartData(values, part);
      if (!data) continue;
      const scale = (this.fields[part.field].unweighted ? 1 : weight) / resolution;
      write(part.start, weight / resolution);
      for (let i = 0; i < data.length; i++) write(part.start + 1 + i, data[i] * scale);
    }
    write(0, clipped);
    return vector;
  }

  decode(sum: Uint32Array): { totals: PartTotal[]; clipped: number } {
    const { resolution } = this.limits;
    const read =
      this.words === 1
        ? (index: number) => sum[index] | 0
        : (index: number) => (sum[2 * index + 1] | 0) * WORD_MODULUS + sum[2 * index];
    const totals = this.#parts.map(({ start, ...part }) => ({
      ...part,
      weight: read(start) * resolution,
      at: (i: number) => read(start + 1 + i) * resolution,
    }));
    return { totals: totals.filter(({ weight }) => weight > 0), clipped: read(0) };
  }
}
