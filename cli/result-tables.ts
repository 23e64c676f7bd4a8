import type { ScoreTables } from '../datasets/objectives/test-sums.js';
import type { Metrics } from '../federation/contract.js';
import { listCalibrationRows, listConfusionRows } from '../federation/score-tables.js';
import { formatMetric } from '../shared/format.js';
import { formatTable, isSuffixedMetric, sortedMetricNames } from './format.js';

export interface MethodResult {
  readonly method: string;
  readonly metrics: Metrics;
  readonly clientMetrics: Readonly<Record<string, Metrics>>;
}

const MAX_CLIENT_ROWS = 20;
/** A matrix of more classes than this would not fit a terminal. */
const MAX_PRINTED_CLASSES = 12;

/** Whether `accuracy` and its like are only other names for the means over clients. */
const hasOnlyMeans = ({ metrics }: MethodResult) =>
  'loss' in metrics && 'lossMean' in metrics && !('testRows' in metrics);

/** A metric's row, and below it that of its interval, if it has one. */
function listMetricRows(name: string, results: readonly MethodResult[]): string[][] {
  const values = results.map(({ metrics }) => formatMetric(name, metrics[name]));
  const intervals = results.map(({ metrics }) => {
    const [low, high] = [metrics[`${name}Low`], metrics[`${name}High`]];
    return low === undefined ? '' : `${formatMetric(name, low)} to ${formatMetric(name, high)}`;
  });
  return [[name, ...values], ...(intervals.some(Boolean) ? [['  95% interval', ...intervals]] : [])];
}

/** The final metrics, with a column for each method. */
export function formatMetricsTable(results: readonly MethodResult[]): string {
  const withOnlyMeans = results.filter(hasOnlyMeans);
  const allNames = sortedMetricNames(...results.map(({ metrics }) => metrics));
  const repeatsAnotherRow = (name: string) =>
    isSuffixedMetric(name, /Mean$/, allNames) &&
    results.every((result) => hasOnlyMeans(result) || !(name in result.metrics));
  const names = allNames.filter((name) => !isSuffixedMetric(name, /(Low|High)$/, allNames) && !repeatsAnotherRow(name));
  const table = formatTable([
    ['', ...results.map(({ method }) => method)],
    ...names.flatMap((name) => listMetricRows(name, results)),
  ]);
  const notes = withOnlyMeans.map(({ method }) => `  The scores of ${method} are means over clients, not pooled.`);
  return notes.length > 0 ? `${table}\n\n${notes.join('\n')}` : table;
}

/** The confusion matrix and the calibration table, where there are any. */
export function formatScoreTables({ confusion, calibration }: ScoreTables = {}): string[] {
  const tables = [
    confusion && confusion.classes.length <= MAX_PRINTED_CLASSES && listConfusionRows(confusion),
    calibration && listCalibrationRows(calibration),
  ];
  return tables.flatMap((rows) => (rows ? [formatTable(rows)] : []));
}

const listScoredClients = ({ clientMetrics }: MethodResult) =>
  Object.keys(clientMetrics).filter((client) => 'accuracy' in clientMetrics[client]);

/**
 * A table of each client's accuracy under each method. It is omitted if no method scored clients, or if there are too
 * many. A method with only a shared model shows that model's accuracy for every client.
 */
export function formatClientsTable(
  results: readonly MethodResult[],
  clientSizes?: ReadonlyMap<string, number>,
): string | undefined {
  const clients = [...new Set(results.flatMap(listScoredClients))].sort();
  if (clients.length === 0 || clients.length > MAX_CLIENT_ROWS) return undefined;
  const formatAccuracy = ({ metrics, clientMetrics }: MethodResult, client: string) => {
    const reported = Object.keys(clientMetrics).length ? clientMetrics[client] : metrics;
    return formatMetric('accuracy', reported?.accuracy);
  };
  return formatTable([
    [
      'accuracy of',
      ...(clientSizes ? ['rows'] : []),
      ...results.map(({ method }) => (method === 'local' ? 'alone' : `with ${method}`)),
    ],
    ...clients.map((client) => [
      client,
      ...(clientSizes ? [String(clientSizes.get(client) ?? '-')] : []),
      ...results.map((result) => formatAccuracy(result, client)),
    ]),
  ]);
}

export function formatResultTables(
  results: readonly MethodResult[],
  clientSizes?: ReadonlyMap<string, number>,
): string {
  const tables = [formatClientsTable(results, clientSizes), formatMetricsTable(results)].filter(Boolean);
  return `\n${tables.join('\n\n')}\n`;
}
