import { range, total } from '../../shared/math.js';
import type { Fields, FieldValues } from '../fields.js';
import type { RobustRule } from './options.js';
import { getPartData, listParts, type PartTotal, type ReplyPart } from './reply-totals.js';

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

/** Krum's distances leave out metrics and counters. */
const countsForKrum = (fields: Fields, { field, spec }: ReplyPart) => !fields[field].metric && spec?.dtype !== 'int32';

/** How many values to trim from each end. Trimming as many as possible gives the median. */
function chooseTrimCount(rule: RobustRule, fields: Fields, part: ReplyPart): number {
  if (rule.name === 'trimmed-mean') return rule.faulty;
  // A reply that Krum chose may still have lied in a part that Krum did not compare, so that part takes the median.
  return rule.name === 'multi-krum' && countsForKrum(fields, part) ? 0 : Infinity;
}

/** The replies that lie closest to their nearest others: Blanchard et al., "Machine Learning with Adversaries", 2017. */
function selectByKrum(
  fields: Fields,
  replies: readonly FieldValues<Fields>[],
  faulty: number,
  keep: number,
): FieldValues<Fields>[] {
  const parts = listParts(fields).filter((part) => countsForKrum(fields, part));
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
    const maxTrimCount = Math.floor((rows.length - 1) / 2);
    const estimate = trimmedMean(rows, Math.min(chooseTrimCount(rule, fields, part), maxTrimCount));
    return [{ ...part, weight: replies.length, at: (i: number) => replies.length * estimate(i) }];
  });
}
