import type { DataSchema } from '../datasets/schema.js';
import type { Metrics } from '../methods/contract.js';
import { pickBy } from '../shared/records.js';
import { metric } from '../shared/words.js';
import { metricNames, table } from './format.js';

export interface Result {
  readonly method: string;
  readonly metrics: Metrics;
  readonly clientMetrics: Readonly<Record<string, Metrics>>;
}

const MAX_CLIENT_ROWS = 20;

export function taskOf({ classes, target, reading }: DataSchema): string {
  const of = reading?.label ? ` of ${reading.label}` : '';
  return target ? `regression${of}` : `${classes.length} classes${of}`;
}

/** The final metrics, with a column for each method. */
export function metricsTable(results: readonly Result[]): string {
  const names = metricNames(...results.map(({ metrics }) => metrics));
  return table([
    ['', ...results.map(({ method }) => method)],
    ...names.map((name) => [name, ...results.map(({ metrics }) => metric(name, metrics[name]))]),
  ]);
}

/**
 * Each client's accuracy under each method, if any method scored clients and they are few. A shared model scores the
 * same for all.
 */
export function clientsTable(results: readonly Result[], sizes?: ReadonlyMap<string, number>): string | undefined {
  const clients = [
    ...new Set(results.flatMap(({ clientMetrics }) => Object.keys(pickBy(clientMetrics, (own) => 'accuracy' in own)))),
  ].sort();
  if (clients.length === 0 || clients.length > MAX_CLIENT_ROWS) return undefined;
  const accuracy = ({ metrics, clientMetrics }: Result, client: string) =>
    metric('accuracy', (Object.keys(clientMetrics).length ? clientMetrics[client] : metrics)?.accuracy);
  return table([
    [
      'accuracy of',
      ...(sizes ? ['rows'] : []),
      ...results.map(({ method }) => (method === 'local' ? 'alone' : `with ${method}`)),
    ],
    ...clients.map((client) => [
      client,
      ...(sizes ? [String(sizes.get(client) ?? '-')] : []),
      ...results.map((result) => accuracy(result, client)),
    ]),
  ]);
}

export const closingTables = (results: readonly Result[], sizes?: ReadonlyMap<string, number>): string =>
  `\n${[clientsTable(results, sizes), metricsTable(results)].filter(Boolean).join('\n\n')}\n`;
