import type { Metrics } from '../federation/contract.js';
import { formatMetric, formatNameList, isHeadlineMetric, toPlainMetricName } from '../shared/format.js';
import { toPrintableLine } from '../shared/printable.js';

export const sortedMetricNames = (...rows: Metrics[]): string[] =>
  [...new Set(rows.flatMap(Object.keys))].sort((a, b) => Number(isHeadlineMetric(b)) - Number(isHeadlineMetric(a)));

/** Whether a metric's name is that of another with a suffix, as `aucLow` is. */
export const isSuffixedMetric = (name: string, suffix: RegExp, names: readonly string[]) =>
  suffix.test(name) && names.includes(name.replace(suffix, ''));

/** These are left to the final table, so that a round fits on one line. */
const DETAILED_METRICS = [
  'balancedAccuracy',
  'prAuc',
  'sensitivity',
  'specificity',
  'brier',
  'calibrationError',
  'testRows',
  'validationRows',
  'validationMacroF1',
];

const isDetailed = (name: string) =>
  DETAILED_METRICS.includes(name) || DETAILED_METRICS.includes(toPlainMetricName(name));

export const formatMetrics = (metrics: Metrics) =>
  sortedMetricNames(metrics)
    .filter((name, _, names) => !isDetailed(name) && !isSuffixedMetric(name, /(Low|High|Mean)$/, names))
    .map((name) => `${toPrintableLine(name)} ${formatMetric(name, metrics[name])}`)
    .join('  ');

interface PresenceChange {
  readonly event: 'joined' | 'left';
  readonly clients: readonly string[];
  readonly present: number;
}

export const formatPresenceChange = ({ event, clients, present }: PresenceChange) =>
  `${formatNameList(clients)} ${event}; ${present} here.`;

export const IDLE_MESSAGE = 'Connected. Waiting for a job.';

export const formatDisconnection = (reason: string) => `No connection: ${reason}. Trying again until there is one.`;

/** The first row is the header. The first column is aligned left, and the others as `align` says. */
export function formatTable(rows: readonly (readonly string[])[], align: 'left' | 'right' = 'right'): string {
  const cells = rows.map((row) => row.map(toPrintableLine));
  const [header, ...body] = cells;
  const widths = header.map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  const padCell = (cell: string, column: number) =>
    column === 0 || align === 'left' ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  const rule = widths.map((width) => '─'.repeat(width));
  return [header, rule, ...body].map((row) => `  ${row.map(padCell).join('   ')}`.trimEnd()).join('\n');
}
