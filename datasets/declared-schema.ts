import { findObjective } from './objectives/index.js';
import type { FeatureDeclaration, ReadOptions } from './read-options.js';
import { buildSchema, type DataSchema } from './schema.js';
import { statisticsSchema } from './statistics.js';
import { nameColumns } from './tables/contract-check.js';

// A job that says enough about its data has a schema before anyone has looked at a row.

function findMissingFeatureKeys(features: readonly FeatureDeclaration[], { scale }: ReadOptions): string[] {
  const describe = (what: string, lacksIt: (feature: FeatureDeclaration) => boolean) => {
    const names = features.filter(lacksIt).map(({ name }) => name);
    return names.length > 0 ? [`${what} for ${nameColumns(names)} of data.features`] : [];
  };
  return [
    ...describe('a range', ({ type, range }) => ['number', 'date'].includes(type) && !range && scale !== false),
    ...describe('values', ({ type, values }) => type === 'category' && !values),
  ];
}

/** What the job would have to add for `buildDeclaredSchema`, each as a phrase. */
export function listMissingDeclarations(options: ReadOptions): string[] {
  const { features, image, labels, labelRange, window } = options;
  const missing = features ? findMissingFeatureKeys(features, options) : [];
  if (!features && !image) missing.push('data.features for a table, or data.image for images');
  if (!labels && !labelRange) missing.push('data.labels for classes, or data.labelRange for regression');
  if (window) missing.push("the time between a series' steps, which only data can show");
  return missing;
}

/** The schema that the job's declarations give, or nothing if some are missing. */
export function buildDeclaredSchema(options: ReadOptions): DataSchema | undefined {
  if (listMissingDeclarations(options).length > 0) return undefined;
  const { features, image, labelColumns } = options;
  const columns = features?.map(({ name }) => name);
  // One row that has a label, and of which nothing else is known.
  const statistics = statisticsSchema.parse({ rows: 1, labels: { strings: 1 }, columns: columns?.map(() => ({})) });
  if (!columns || findObjective(options)?.folderFormat)
    return buildSchema({ kind: 'image', shape: image, statistics }, options);
  const label = labelColumns ? undefined : options.label || 'label';
  const header = options.columns ?? [...columns, ...(labelColumns ?? [label as string])];
  return buildSchema({ kind: 'table', columns, label, header, statistics }, options);
}
