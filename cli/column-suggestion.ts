import { explainUnusedColumns, listOutlierWarnings } from '../datasets/column-warnings.js';
import { createTypeLookup, type FeatureDeclaration, type ReadOptions } from '../datasets/read-options.js';
import { type DataSchema, featuresInFileOrder } from '../datasets/schema.js';
import { nameColumns, quoteNames } from '../datasets/tables/contract-check.js';
import {
  findIdentifierKind,
  isNamedLikeCodes,
  isNamedLikeEntity,
  isRunningNumber,
} from '../datasets/tables/identifiers.js';
import type { TableColumn, TableRows } from '../datasets/tables/table-types.js';

// What `covey init` decides about a table's columns. Each decision comes with a note, for a person to review.

/** With more different words among its numbers, a column holds codes, and not numbers with marked gaps. */
const MAX_MISSING_MARKERS = 3;
/** With fewer, too few would be left to hold out and to deal to clients. */
const MIN_ENTITIES = 10;

/** A measurement beyond an instrument's range, such as `<0.5`. */
const CENSORED_VALUE = /^[<>≤≥]=? ?[+-]?[.,]?\d/;
const SAMPLE_VALUES = 3;

/** The ids and names that have several rows for some value, the likeliest entity first. */
function listRecurringIds({ origins }: TableRows, columns: readonly TableColumn[]) {
  const candidates = columns.flatMap((column) => {
    const { name, numeric, numberAt, textAt } = column;
    const isId = findIdentifierKind(column) === 'id';
    if (!isId && !isNamedLikeEntity(name)) return [];
    const rows = origins.filter((row) => textAt(row) !== undefined);
    const distinct = new Set(rows.map((row) => (numeric ? numberAt(row) : textAt(row)))).size;
    const isEntity = isNamedLikeEntity(name) && rows.length === origins.length && distinct >= MIN_ENTITIES;
    return distinct < rows.length ? { name, isId, isEntity, distinct } : [];
  });
  // Two people may share a name, but not an id.
  return candidates.sort((a, b) => Number(b.isId) - Number(a.isId) || b.distinct - a.distinct);
}

/** Takes a column that is named after a person or a device and has no gaps, and points out other ids that recur. */
function suggestEntity(rows: TableRows, columns: readonly TableColumn[]) {
  const recurring = listRecurringIds(rows, columns);
  const entity = recurring.find(({ isEntity }) => isEntity)?.name;
  const others = recurring.filter(({ name, isId }) => isId && name !== entity).map(({ name }) => name);
  const notes = entity ? [`"${entity}" recurs, and is taken to tell whose each row is.`] : [];
  if (others.length > 0)
    notes.push(`Ids recur in ${nameColumns(others)}. If that tells whose each row is, name it in data.entity.`);
  return { entity, notes };
}

/** The words in a column that is mostly numbers. */
function findStrayWords(rows: TableRows, column: TableColumn): string[] {
  if (column.numeric) return [];
  const others = rows.origins.filter((row) => Number.isNaN(column.numberAt(row)));
  const words = others.flatMap((row) => column.textAt(row) ?? []);
  return rows.origins.length - others.length < words.length ? [] : [...new Set(words)];
}

/** Settings under which the table can be read for training, given a first reading that let columns be mixed. */
export function suggestReadingKeys(rows: TableRows, options: ReadOptions) {
  const typeOf = createTypeLookup(options);
  const untyped = rows.columns.filter(({ name }) => !typeOf(name));
  const notes: string[] = [];
  const types: ReadOptions['types'] = {};
  const markers = new Set<string>();
  const labels = new Set(rows.labels);
  for (const column of untyped.filter((each) => !findIdentifierKind(each))) {
    const words = findStrayWords(rows, column);
    const censored = words.find((word) => CENSORED_VALUE.test(word));
    if (isNamedLikeCodes(column.name) && (column.numeric || words.length > 0)) {
      types[column.name] = 'category';
      notes.push(`"${column.name}" is named like a column of codes, so it is read as a category.`);
    } else if (words.length === 0) continue;
    else if (censored) {
      types[column.name] = 'category';
      notes.push(
        `"${column.name}" holds censored values, such as "${censored}", so it is read as a category, which loses the numbers' order and the rare ones. To train on it as a number, write each limit as one, and its sign in another column.`,
      );
    } else if (words.length <= MAX_MISSING_MARKERS && !words.some((word) => labels.has(word) || /\d/.test(word))) {
      for (const word of words) markers.add(word);
      notes.push(
        `"${column.name}" holds numbers and ${quoteNames(words)}, which data.missingValues takes for a gap in any column.`,
      );
    } else {
      types[column.name] = 'category';
      notes.push(`"${column.name}" holds both numbers and words, such as "${words[0]}", so it is read as a category.`);
    }
  }

  const suggested = options.entity || rows.array ? undefined : suggestEntity(rows, untyped);
  const entity = options.entity ?? suggested?.entity;
  notes.push(...(suggested?.notes ?? []));
  const rowNumbers = untyped.filter((column) => isRunningNumber(column)).map(({ name }) => name);
  // A model needs at least one input.
  const ignore = rowNumbers.length < rows.columns.length ? rowNumbers : [];
  for (const name of ignore) notes.push(`"${name}" is left out, since it numbers the rows.`);
  return {
    entity,
    ignore: [...options.ignore, ...ignore],
    types: { ...options.types, ...types },
    missingValues: [...options.missingValues, ...markers],
    notes,
  };
}

/** A few values of each category, by its name. They are among those that a site would report. */
export function listSampleValues({ columns = [] }: DataSchema): Map<string, string> {
  return new Map(
    columns.flatMap((column): [string, string][] =>
      column.type === 'category' ? [[column.name, quoteNames(column.values.slice(0, SAMPLE_VALUES))]] : [],
    ),
  );
}

/** The features of a schema as a job declares them, with notes on the columns that it leaves out or that have outliers. */
export function declareFeatures(rows: TableRows, schema: DataSchema, options: ReadOptions) {
  const features = featuresInFileOrder(schema).map(({ name, type }): FeatureDeclaration => ({ name, type }));
  const notes = explainUnusedColumns(schema).map(({ name, cause }) => `"${name}" is left out, since ${cause}.`);
  if (schema.leftOut?.some(({ reason }) => reason !== 'date'))
    notes.push(
      'If such a column identifies nobody, move it from ignore to features, with the type category or number.',
    );
  if (schema.leftOut?.some(({ reason }) => reason === 'date'))
    notes.push('To train on dates, move their column from ignore to features, with the type date.');
  return { features, notes: [...notes, ...listOutlierWarnings(rows, options)] };
}
