// A sum rounds each term to 2^-24 and comes back as float32, which is too coarse for a matrix that is to be inverted. So
// these values travel as wide fixed-point numbers, cut into words that add up exactly.

import { tensors } from '../../federation/fields.js';
import { type Job, resolveCohortRules, sumsExactly } from '../../federation/job.js';
import { fromMultiword, MAX_SUMMANDS, toMultiword, WORD_BITS } from '../../federation/statistics/multiword-integers.js';
import { SettingError } from '../../shared/settings.js';
import { int32, type Tensors } from '../../shared/tensor/tensor.js';

const WIDTHS = { value: 7 };
const STEPS_PER_UNIT = 2 ** 40;
/** The sum of `MAX_SUMMANDS` such values fits the words, with its sign. */
const MAX_MAGNITUDE = 2 ** 56;

/** A reply's field for `length` numbers, whose sum over clients is right to 2^-40 a client. The reply's weight must be 1. */
export function preciseSums(length: number) {
  return {
    field: tensors({ words: { dtype: 'int32', shape: [length * WIDTHS.value] } }),
    /** Whether the values are finite, and small enough to encode. */
    canEncode: (values: Float64Array) => values.every((value) => Math.abs(value) < MAX_MAGNITUDE),
    encode(values: Float64Array): Tensors {
      const records = Array.from(values, (value) => ({ value: BigInt(Math.round(value * STEPS_PER_UNIT)) }));
      return { words: int32(toMultiword(records, WIDTHS)) };
    },
    decode: ({ words }: Tensors) =>
      Float64Array.from(fromMultiword(words.data, WIDTHS), ({ value }) => Number(value) / STEPS_PER_UNIT),
  };
}

/** Throws if the job would change a sum of whole numbers on its way, as noise, a robust rule or compression does. */
export function requireExactSums(job: Job): void {
  const { privacy, aggregation, method } = job;
  if (!sumsExactly(job)) {
    const key = aggregation.name === 'mean' ? 'compression' : 'aggregation';
    throw new SettingError(
      privacy.dp ? ['privacy', 'dp'] : [key],
      `"${method.name}" needs exact sums, and this would change them. Remove it. privacy.secureAggregation keeps them exact.`,
    );
  }
  const limits = privacy.secureAggregation;
  if (limits && (limits.range * limits.maxWeight < 2 ** WORD_BITS || !Number.isInteger(1 / limits.resolution)))
    throw new SettingError(
      ['privacy', 'secureAggregation'],
      `"${method.name}" needs exact sums of whole numbers up to ${2 ** WORD_BITS}. Leave out range, maxWeight and resolution.`,
    );
  if (resolveCohortRules(job).perRound > MAX_SUMMANDS)
    throw new SettingError(['clients', 'count'], `"${method.name}" can add up at most ${MAX_SUMMANDS} clients.`);
}
