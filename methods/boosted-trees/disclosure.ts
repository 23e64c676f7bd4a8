import { type Client, countRowsOrEntities, formatMinCount, type Job, range } from '../index.js';

/** Whether a client has so few rows that it sends only zeros. In a secure sum the server sees no one client's. */
export function withholdsRows({ privacy, data }: Job, { data: { train } }: Client<unknown>): boolean {
  return !privacy.secureAggregation && countRowsOrEntities(train, range(train.size)) < data.minCount;
}

export function describeSums(job: Job): string {
  const { minCount } = job.data;
  const isMasked = job.privacy.secureAggregation !== undefined;
  const sentences = [
    "Round 1 sends counts of the labels and of each numeric column's values.",
    "Every round sends, for each node of a tree and each bin of each column, the sums of the rows' gradients and Hessians.",
    "A bin with one row in it shows that row's label, roughly its value, and the branches that it took.",
    isMasked
      ? 'The server sees only sums over clients, so it learns that of rows that are alone in a bin, but not which client has them.'
      : "The server sees this client's own sums, in which many bins have one row, so use privacy.secureAggregation if the rows are confidential.",
    'Clients do not check the bins and nodes that they are asked for, so a dishonest server can choose ones that single out a row.',
    minCount > 1 && !isMasked && `A client that trains on fewer than ${formatMinCount(job)} sends only zeros.`,
    minCount > 1 && `No leaf of the model, and no bin between its thresholds, has fewer than ${minCount} rows.`,
  ];
  return sentences.filter(Boolean).join(' ');
}
