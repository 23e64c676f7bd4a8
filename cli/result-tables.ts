import type { Metrics } from '../federation/contract.js';
import { formatMetric } from '../shared/format.js';
import { formatTable, sortedMetricNames } from './format.js';

export interface MethodResult {
  readonly method: string;
  readonly metrics: Metrics;
  readonly clientMetrics: Readonly<Record<string, Metrics>>;
}

const MAX_CLIENT_ROWS = 20;

/** The final metrics, with a column for each method. */
export function formatMetricsTable(results: readonly MethodResult[]): string {
  const names = sortedMetricNames(...results.map(({ metrics }) => metrics));
  return formatTable([
    ['', ...results.map(({ method }) => method)],
    ...names.map((name) => [name, ...results.map(({ metrics }) => formatMetric(name, metrics[name]))]),
  ]);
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
