import { type Client, type Job, readTable } from '../index.js';

/** Whether a client has so few rows that it sends only zeros. In a secure sum the server sees no one client's. */
export function withholdsRows({ privacy, data }: Job, { data: { train } }: Client<unknown>): boolean {
  if (privacy.secureAggregation) return false;
  const { entities } = readTable(train);
  return (entities ? new Set(entities).size : train.size) < data.minCount;
}

export function describeSums({ privacy, data: { minCount } }: Job): string {
  const contents =
    "Round 1 sends counts of the labels and of each numeric column's values. Every round sends, for each node of a tree and each bin of each column, the sums of the rows' gradients and Hessians. A bin with one row in it shows that row's label, roughly its value, and the branches that it took.";
  const protection = privacy.secureAggregation
    ? 'The server sees only sums over clients, so it learns that of rows that are alone in a bin, but not which client has them.'
    : "The server sees this client's own sums, in which many bins have one row, so use privacy.secureAggregation if the rows are confidential.";
  if (minCount <= 1) return `${contents} ${protection}`;
  const withholding = privacy.secureAggregation
    ? ''
    : ` A client with fewer than ${minCount} training rows sends only zeros.`;
  return `${contents} ${protection}${withholding} No leaf of the model, and no bin between its thresholds, has fewer than ${minCount} rows.`;
}
