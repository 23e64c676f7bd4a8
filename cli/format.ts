import type { Metrics } from '../federation/contract.js';
import { formatMetric, isHeadlineMetric } from '../shared/format.js';

export const sortedMetricNames = (...rows: Metrics[]): string[] =>
  [...new Set(rows.flatMap(Object.keys))].sort((a, b) => Number(isHeadlineMetric(b)) - Number(isHeadlineMetric(a)));

export const formatMetrics = (metrics: Metrics) =>
  sortedMetricNames(metrics)
    .map((name) => `${name} ${formatMetric(name, metrics[name])}`)
    .join('  ');

const MAX_NAMES = 8;
export const formatNameList = (names: readonly string[]) =>
  names.slice(0, MAX_NAMES).join(', ') + (names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : '');

/** The first row is the header. The first column is aligned left, and the others as `align` says. */
export function formatTable(rows: readonly (readonly string[])[], align: 'left' | 'right' = 'right'): string {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const formatRow = (row: readonly string[]) =>
    `  ${row.map((cell, i) => (i === 0 || align === 'left' ? cell.padEnd(widths[i]) : cell.padStart(widths[i]))).join('   ')}`.trimEnd();
  return [rows[0], widths.map((width) => '─'.repeat(width)), ...rows.slice(1)].map(formatRow).join('\n');
}
