import { formatNameList, pluralize } from '../shared/format.js';
import { total } from '../shared/math.js';
import { findAbsentNames, type LeftOutColumn } from './layouts.js';
import { computeMoments, computeRobustMoments } from './moments.js';
import { findObjective, getObjective } from './objectives/index.js';
import { createTypeLookup, type ReadOptions } from './read-options.js';
import { type Dataset, isWindowed, type Rows } from './rows.js';
import type { DataSchema } from './schema.js';
import { type ClientStatistics, listIdentifierColumns, looksLikeCounts } from './statistics.js';
import { normalizeColumnName } from './tables/cells.js';
import { nameColumns, quoteNames } from './tables/contract-check.js';
import { findIdentifierKind, IDENTIFIER_NOUNS } from './tables/identifiers.js';
import type { TableRows } from './tables/table-types.js';

// What users are told about columns that are not used as they may expect.

function adviseOnIdentifier(reason: LeftOutColumn['reason']): string {
  if (reason === 'date') return 'To train on it, give it the type date in data.types.';
  const entityAdvice = reason === 'contact' ? '' : ' If it tells whose each row is, name it in data.entity.';
  return `To train on it, give it a type in data.types.${entityAdvice}`;
}

/** Why a schema leaves out each of its unused columns, as words that follow "since". */
export function explainUnusedColumns({ unused = [], leftOut = [] }: Pick<DataSchema, 'unused' | 'leftOut'>) {
  const reasons = new Map(leftOut.map(({ name, reason }) => [normalizeColumnName(name), reason]));
  return unused.map((name) => {
    const reason = reasons.get(normalizeColumnName(name));
    if (!reason)
      return { name, cause: 'no value recurs in enough rows of a site', advice: 'See data.minCount and data.types.' };
    if (reason === 'absent')
      return { name, cause: 'not every site has it', advice: 'To use it, make it optional in data.features.' };
    return { name, cause: `it looks like ${IDENTIFIER_NOUNS[reason]}`, advice: adviseOnIdentifier(reason) };
  });
}

export const listUnusedColumnWarnings = (schema: Pick<DataSchema, 'unused' | 'leftOut'>) =>
  explainUnusedColumns(schema).map(
    ({ name, cause, advice }) => `The column "${name}" is left out, since ${cause}. ${advice}`,
  );

/** Says so if the pooled labels could as well have been taken the other way, as classes or as measurements. */
export function listTaskWarnings(
  { kind, statistics: { labels } }: ClientStatistics,
  { classes, target }: DataSchema,
  { task }: ReadOptions,
): string[] {
  if (task !== 'auto' || kind !== 'table' || labels.values.length === 0) return [];
  const advice = `If that is wrong, set data.task to ${target ? 'classification' : 'regression'}.`;
  if (total(labels.values.map(([, rows]) => rows)) < labels.numbers + labels.strings) {
    const decision = target ? 'measurements' : 'classes';
    return [
      `The labels look like classes at some sites and like measurements at others, and are taken for ${decision}. ${advice}`,
    ];
  }
  if (target || !looksLikeCounts(labels)) return [];
  return [`The labels are taken for ${classes.length} classes, though they look like counts. ${advice}`];
}

/** Outliers are worth a warning if they shrink the other values' scale by this factor. */
const MIN_SCALE_LOSS = 10;
const SAMPLE_ROWS = 500;

export function listOutlierWarnings({ columns, origins }: TableRows, options: ReadOptions): string[] {
  if (options.scale === false) return [];
  const typeOf = createTypeLookup(options);
  const stride = Math.ceil(origins.length / SAMPLE_ROWS);
  const sample = origins.filter((_, row) => row % stride === 0);
  return columns.flatMap((column) => {
    const type = typeOf(column.name);
    if (!column.numeric || type === 'date') return [];
    const plainDeviation = computeMoments(origins, column.numberAt).deviation;
    // Finding outliers takes a sort, so a sample first rules out the columns that are far from having any.
    if (plainDeviation <= 2 * computeRobustMoments(sample, column.numberAt).deviation) return [];
    const { outliers, deviation } = computeRobustMoments(origins, column.numberAt);
    if (outliers === 0 || plainDeviation < MIN_SCALE_LOSS * deviation) return [];
    if (!type && findIdentifierKind(column)) return [];
    const finding = `The column "${column.name}" has ${pluralize(outliers, 'value')} far from all its others`;
    return options.scale === 'robust'
      ? `${finding}, which robust scaling clips. If such a value marks a gap, add it to data.missingValues.`
      : `${finding}, which would be scaled to almost nothing. Correct the data, add the value to data.missingValues, or set data.scale to robust.`;
  });
}

function countShared(values: readonly string[] = [], others: readonly string[] = []): number {
  const known = new Set(values);
  return new Set(others.filter((value) => known.has(value))).size;
}

function listRareLabelWarnings(rows: Rows, options: ReadOptions): string[] {
  const rare = findObjective(options)?.labelSets?.listRareClasses?.(rows, options) ?? [];
  if (rare.length === 0) return [];
  return [
    `${rows.source} has ${pluralize(rare.length, 'label')} too rare to report: ${formatNameList(rare)}. A label is learnt if it reaches data.minCount at any one site, or if data.labels lists it.`,
  ];
}

/** An objective may ignore a label that the model has no output for, and still use the row. */
export function listIgnoredLabelWarnings({ source, labels }: Rows, schema: DataSchema): string[] {
  const ignored = getObjective(schema).labelSets?.listIgnoredClasses?.(labels, schema) ?? [];
  return ignored.length > 0
    ? [
        `The model has no output for ${formatNameList(ignored)}, which ${source} has. Its rows count with their other labels.`,
      ]
    : [];
}

/** Whether some test window begins before some training window ends. */
function overlapsInTime({ train, test }: Dataset): boolean {
  if (!isWindowed(train) || !test || !isWindowed(test)) return false;
  const lastEnd = train.origins.reduce((last, origin) => Math.max(last, train.windows.endOf(origin)), -Infinity);
  return test.origins.some((origin) => test.windows.startOf(origin) <= lastEnd);
}

/** What the owner of some data should know of how it was read. It is never sent. */
export function listReadingWarnings({ train, test }: Dataset, options: ReadOptions): string[] {
  if (train.kind !== 'table') {
    const keys = (['entity', 'features'] as const).filter(
      (key) => options[key] && !(key === 'entity' && train.entities),
    );
    const unusedKeys = keys.map((key) => `${train.source} is not a table, so data.${key} is not used.`);
    return [...unusedKeys, ...listRareLabelWarnings(train, options)];
  }
  const { source, undeclared = [], absent = [] } = train;
  const warnings = [...listOutlierWarnings(train, options), ...listRareLabelWarnings(train, options)];
  const testColumns = test?.kind === 'table' ? test.columns.map(({ name }) => name) : [];
  const onlyInTest = findAbsentNames(
    testColumns,
    train.columns.map(({ name }) => name),
  );
  const ignored = [...undeclared, ...onlyInTest];
  if (ignored.length > 0) warnings.push(`${source}: these columns are not used: ${quoteNames(ignored)}.`);
  if (absent.length > 0) warnings.push(`${source} lacks ${nameColumns(absent)}, so those values count as missing.`);
  const shared = countShared(train.entities, test?.entities);
  // A series may well be in both splits, so long as its test rows come later.
  if (shared > 0 && !train.windows)
    warnings.push(
      `${source} shares ${pluralize(shared, 'value')} of "${options.entity}" with the test rows, so the metrics may be too good.`,
    );
  if ((shared > 0 || !train.entities) && overlapsInTime({ train, test }))
    warnings.push(`The test rows are not all later than those of ${source}, so the metrics may be too good.`);
  return warnings;
}

/** What a site's owner should know of the columns that could identify a person. */
export function listIdentifierWarnings({ train }: Dataset, options: ReadOptions): string[] {
  if (train.kind !== 'table') return [];
  const typeOf = createTypeLookup(options);
  const withheld = listIdentifierColumns(train, options).map(
    ({ name, reason }) =>
      `The column "${name}" looks like ${IDENTIFIER_NOUNS[reason]}, so this site reports none of its values. ${adviseOnIdentifier(reason)}`,
  );
  const exposed = train.columns.flatMap((column) => {
    const type = typeOf(column.name);
    const kind = (type === 'category' || type === 'text') && findIdentifierKind(column);
    if (!kind) return [];
    return `The column "${column.name}" looks like ${IDENTIFIER_NOUNS[kind]}, but the job gives it the type ${type}, so the model learns from its values. A policy's "columns" can forbid that.`;
  });
  return [...withheld, ...exposed];
}
