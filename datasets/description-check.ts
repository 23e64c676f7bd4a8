import { findAbsentNames, listRequiredColumns } from './layouts.js';
import type { ReadOptions } from './read-options.js';
import { findUnknownLabels } from './schema.js';
import { type DataDescription, reorderColumns } from './statistics.js';
import { nameColumns, quoteNames } from './tables/contract-check.js';

// A Node client checks its own data against the job. The server repeats what it can, for clients that read no job keys.

/** Says all that a client's description shows to differ from the job's `data.features` and `data.labels`. */
export function findContractMismatch(description: DataDescription, options: ReadOptions): string | undefined {
  const { features = [], labels: classes = [] } = options;
  const { columns, statistics } = description;
  const problems: string[] = [];
  const missing = findAbsentNames(listRequiredColumns(features), columns);
  if (missing.length > 0) problems.push(`it lacks ${nameColumns(missing)}`);
  if (statistics) {
    const names = features.map(({ name }) => name);
    const declared = reorderColumns(names, { ...description, statistics }).columns;
    const mistyped = features.filter(({ type }, i) =>
      type === 'number' || type === 'date' ? declared[i].strings > 0 : declared[i].numbers > 0,
    );
    if (mistyped.length > 0)
      problems.push(`it has another type than the job's in ${nameColumns(mistyped.map(({ name }) => name))}`);
    const labels = statistics.labels.values.map(([label]) => label);
    const unknown = findUnknownLabels(labels, { classes });
    if (unknown.length > 0) problems.push(`data.labels lacks its ${quoteNames(unknown)}`);
  }
  return problems.join('; ') || undefined;
}

/** The description with exactly the job's features, if it declares them. */
export function conformToFeatures(description: DataDescription, { features }: ReadOptions): DataDescription {
  if (!features || description.kind !== 'table') return description;
  const columns = features.map(({ name }) => name);
  const { statistics } = description;
  return {
    ...description,
    columns,
    leftOut: undefined,
    statistics: statistics && reorderColumns(columns, { ...description, statistics }),
  };
}
