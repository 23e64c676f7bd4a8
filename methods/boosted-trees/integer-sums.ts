// Whole numbers add up to the same total however the rows are split. A tensor of int32 is too narrow for that total, so each
// number travels as a low and a high word. Most high words are 0, so blocks of zeros are left out of a reply.

import { int32, type Job, range, refuse, resolveCohortRules, type Tensors, tensors } from '../index.js';

const MIN_BLOCK_LENGTH = 1024;
const MAX_BLOCKS = 32;

/** The largest word that a client may send, so that no sum overflows and secure aggregation clips nothing. */
function computeMaxWord(job: Job): number {
  const { range: valueRange = Infinity, maxWeight = Infinity } = job.privacy.secureAggregation ?? {};
  return Math.floor(Math.min((2 ** 31 - 1) / resolveCohortRules(job).perRound, valueRange * maxWeight));
}

/** A reply's field for up to `capacity` whole numbers, whose sum over clients is exact. The reply's weight must be 1. */
export function integerSums(job: Job, capacity: number) {
  const maxWord = computeMaxWord(job);
  const base = 2 * maxWord;
  const blockLength = Math.min(capacity, Math.max(MIN_BLOCK_LENGTH, Math.ceil(capacity / MAX_BLOCKS)));
  const listBlocks = (length: number) => range(Math.ceil(length / blockLength));
  const spec = { dtype: 'int32', shape: [blockLength] } as const;
  const names = listBlocks(capacity).flatMap((block) => [`low${block}`, `high${block}`]);

  function encodeBlock(values: Float64Array, block: number) {
    const low = new Int32Array(blockLength);
    let high: Int32Array | undefined;
    let isEmpty = true;
    for (let i = 0; i < values.length; i++) {
      if (values[i] === 0) continue;
      isEmpty = false;
      const carry = Math.round(values[i] / base);
      low[i] = values[i] - carry * base;
      if (carry === 0) continue;
      if (!(Math.abs(carry) <= maxWord)) throw refuse('a sum over its rows is too large to add exactly');
      high ??= new Int32Array(blockLength);
      high[i] = carry;
    }
    return { ...(!isEmpty && { [`low${block}`]: int32(low) }), ...(high && { [`high${block}`]: int32(high) }) };
  }

  return {
    field: tensors(Object.fromEntries(names.map((name) => [name, spec])), { partial: true }),
    encode: (values: Float64Array): Tensors =>
      Object.assign(
        {},
        ...listBlocks(values.length).map((block) =>
          encodeBlock(values.subarray(block * blockLength, (block + 1) * blockLength), block),
        ),
      ),
    decode(sum: Tensors, length: number): Float64Array {
      const values = new Float64Array(length);
      for (const block of listBlocks(length)) {
        const target = values.subarray(block * blockLength, (block + 1) * blockLength);
        const low = sum[`low${block}`]?.data;
        const high = sum[`high${block}`]?.data;
        if (low) target.set(low.subarray(0, target.length));
        if (high) for (let i = 0; i < target.length; i++) target[i] += high[i] * base;
      }
      return values;
    },
  };
}
