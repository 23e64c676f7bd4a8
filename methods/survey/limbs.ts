import { range, total } from '../../shared/records.js';

// Whole numbers of any size, cut into limbs that are small enough to be summed one by one. Carries wait until the end.

export const LIMB_BITS = 16;
/** So many limbs add up within an int32. */
export const MAX_SUMMANDS = 2 ** (31 - LIMB_BITS) - 1;

/** The number of limbs in each number of a record. A number's total must fit them too, with its sign. */
export type Widths<Name extends string> = Readonly<Record<Name, number>>;

export const limbsIn = (widths: Widths<string>) => total(Object.values(widths));

export function toLimbs<Name extends string>(
  records: readonly Record<Name, bigint>[],
  widths: Widths<Name>,
): Int32Array {
  const limbs = new Int32Array(records.length * limbsIn(widths));
  let start = 0;
  for (const record of records) {
    for (const name in widths) {
      let rest = BigInt.asUintN(widths[name] * LIMB_BITS, record[name]);
      for (let i = start; rest > 0n; i++, rest >>= BigInt(LIMB_BITS))
        limbs[i] = Number(BigInt.asUintN(LIMB_BITS, rest));
      start += widths[name];
    }
  }
  return limbs;
}

export function fromLimbs<Name extends string>(limbs: ArrayLike<number>, widths: Widths<Name>): Record<Name, bigint>[] {
  let start = 0;
  return range(limbs.length / limbsIn(widths)).map(() => {
    const record = {} as Record<Name, bigint>;
    for (const name in widths) {
      let value = 0n;
      for (let i = start + widths[name] - 1; i >= start; i--) value = (value << BigInt(LIMB_BITS)) + BigInt(limbs[i]);
      record[name] = BigInt.asIntN(widths[name] * LIMB_BITS, value);
      start += widths[name];
    }
    return record;
  });
}
