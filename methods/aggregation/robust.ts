import type { Fields, Values } from '../../shared/fields.js';
import { range, total } from '../../shared/records.js';
import type { Rule } from './options.js';
import { dataOf, partsOf, type Total } from './totals.js';

/** The mean of each position, less its `trimmed` lowest and highest values. */
function middle(rows: readonly ArrayLike<number>[], trimmed: number): Total['at'] {
  const column = new Float64Array(rows.length);
  return (i) => {
    for (let row = 0; row < rows.length; row++) column[row] = rows[row][i];
    if (trimmed > 0) column.sort();
    let sum = 0;
    for (let row = trimmed; row < rows.length - trimmed; row++) sum += column[row];
    return sum / (rows.length - 2 * trimmed);
  };
}

/** The replies that lie closest to their nearest others: Blanchard et al., "Machine Learning with Adversaries", 2017. */
function krum(fields: Fields, replies: readonly Values<Fields>[], faulty: number, keep: number): Values<Fields>[] {
  const parts = partsOf(fields).filter(({ field, spec }) => !fields[field].metric && spec?.dtype !== 'int32');
  const distances = replies.map(() => new Float64Array(replies.length));
  for (const part of parts) {
    const rows = replies.map((reply) => dataOf(reply, part) ?? []);
    for (const [a, left] of rows.entries()) {
      for (const [b, right] of rows.slice(0, a).entries()) {
        let squares = 0;
        for (let i = 0; i < Math.max(left.length, right.length); i++)
          squares += ((left[i] ?? 0) - (right[i] ?? 0)) ** 2;
        distances[a][b] += squares;
        distances[b][a] += squares;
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
export function robustTotals(rule: Rule, fields: Fields, replies: readonly Values<Fields>[]): Total[] {
  const chosen =
    rule.name === 'multi-krum'
      ? krum(fields, replies, rule.faulty, rule.keep ?? replies.length - rule.faulty)
      : replies;
  return partsOf(fields).flatMap((part) => {
    const rows = chosen.map((reply) => dataOf(reply, part)).filter((row) => row !== undefined);
    if (rows.length === 0) return [];
    // Krum's distances leave out metrics and counters, so a chosen reply may still have lied in those.
    const judged = rule.name === 'multi-krum' && !fields[part.field].metric && part.spec?.dtype !== 'int32';
    const trimmed = judged ? 0 : rule.name === 'trimmed-mean' ? rule.faulty : Infinity;
    const estimate = middle(rows, Math.min(trimmed, (rows.length - 1) >> 1));
    return [{ ...part, weight: replies.length, at: (i: number) => replies.length * estimate(i) }];
  });
}
