import { range, total } from '../../shared/math.js';
import type { Fields, FieldValues } from '../fields.js';
import type { RobustRule } from './options.js';
import { getPartData, listParts, type PartTotal } from './totals.js';

/** The mean of each position, less its `trimCount` lowest and highest values. */
function trimmedMean(rows: readonly ArrayLike<number>[], trimCount: number): PartTotal['at'] {
  const column = new Float64Array(rows.length);
  return (i) => {
    for (let row = 0; row < rows.length; row++) column[row] = rows[row][i];
    if (trimCount > 0) column.sort();
    let sum = 0;
    for (let row = trimCount; row < rows.length - trimCount; row++) sum += column[row];
    return sum / (rows.length - 2 * trimCount);
  };
}

/** The replies that lie closest to their nearest others: Blanchard et al., "Machine Learning with Adversaries", 2017. */
function selectByKrum(
  fields: Fields,
  replies: readonly FieldValues<Fields>[],
  faulty: number,
  keep: number,
): FieldValues<Fields>[] {
  const parts = listParts(fields).filter(({ field, spec }) => !fields[field].metric && spec?.dtype !== 'int32');
  const distances = replies.map(() => new Float64Array(replies.length));
  for (const part of parts) {
    const rows = replies.map((reply) => getPartData(reply, part) ?? []);
    for (const [a, left] of rows.entries()) {
      for (const [b, right] of rows.slice(0, a).entries()) {
        let squaredDistance = 0;
        for (let i = 0; i < Math.max(left.length, right.length); i++)
          squaredDistance += ((left[i] ?? 0) - (right[i] ?? 0)) ** 2;
        distances[a][b] += squaredDistance;
        distances[b][a] += squaredDistance;
      }
    }
  }
  // The nearest of all is the reply itself.
  const scores = distances.map((row) => total([...row.sort().subarray(1, replies.length - faulty - 1)]));
  return range(replies.length)
    .sort((a, b) => scores[a] - scores[b] || a - b)
    .slice(0, keep)
    .map((i) => replies[i]);
}

/**
 * The totals that replies would have if each were the rule's estimate. Weights are not used, since a faulty client
 * could claim any.
 */
export function computeRobustTotals(
  rule: RobustRule,
  fields: Fields,
  replies: readonly FieldValues<Fields>[],
): PartTotal[] {
  const selected =
    rule.name === 'multi-krum'
      ? selectByKrum(fields, replies, rule.faulty, rule.keep ?? replies.length - rule.faulty)
      : replies;
  return listParts(fields).flatMap((part) => {
    const rows = selected.map((reply) => getPartData(reply, part)).filter((row) => row !== undefined);
    if (rows.length === 0) return [];
    // Krum's distances leave out metrics and counters, so a chosen reply may still have lied in those.
    const isCoveredByKrum = rule.name === 'multi-krum' && !fields[part.field].metric && part.spec?.dtype !== 'int32';
    const trimCount = isCoveredByKrum ? 0 : rule.name === 'trimmed-mean' ? rule.faulty : Infinity;
    const estimate = trimmedMean(rows, Math.min(trimCount, (rows.length - 1) >> 1));
    return [{ ...part, weight: replies.length, at: (i: number) => replies.length * estimate(i) }];
  });
}
