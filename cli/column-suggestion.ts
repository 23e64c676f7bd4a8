import { explainUnusedColumns, listOutlierWarnings } from '../datasets/column-warnings.js';
import { createTypeLookup, type FeatureDeclaration, type ReadOptions } from '../datasets/read-options.js';
import { type DataSchema, featuresInFileOrder } from '../datasets/schema.js';
import { quoteNames } from '../datasets/tables/contract-check.js';
import { findIdentifierKind, isNamedLikeEntity, isRunningNumber } from '../datasets/tables/identifiers.js';
import type { TableColumn, TableRows } from '../datasets/tables/table-types.js';

// What `covey init` decides about a table's columns. Each decision comes with a note, for a person to review.

/** With more different words among its numbers, a column holds codes, and not numbers with marked gaps. */
const MAX_MISSING_MARKERS = 3;
/** With fewer, too few would be left to hold out and to deal to clients. */
const MIN_ENTITIES = 10;

const listCells = ({ origins }: TableRows, { textAt }: TableColumn) => origins.map(textAt);

/** A column that is named after a person or a device, has no gaps, and has several rows for some of them. */
function findEntityColumn(rows: TableRows, columns: readonly TableColumn[]): string | undefined {
  const candidates = columns.filter(({ name }) => isNamedLikeEntity(name));
  // Two people may share a name, but not an id.
  const isId = (column: TableColumn) => Number(findIdentifierKind(column) === 'id');
  return candidates
    .toSorted((a, b) => isId(b) - isId(a))
    .find((column) => {
      const distinct = new Set(listCells(rows, column));
      return !distinct.has(undefined) && distinct.size >= MIN_ENTITIES && distinct.size < rows.origins.length;
    })?.name;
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
    if (words.length === 0) continue;
    if (words.length <= MAX_MISSING_MARKERS && !words.some((word) => labels.has(word))) {
      for (const word of words) markers.add(word);
      notes.push(
        `"${column.name}" holds numbers and ${quoteNames(words)}, which data.missingValues takes for a gap in any column.`,
      );
    } else {
      types[column.name] = 'category';
      notes.push(`"${column.name}" holds both numbers and words, such as "${words[0]}", so it is read as a category.`);
    }
  }

  const entity = options.entity ?? (rows.array ? undefined : findEntityColumn(rows, untyped));
  if (entity && !options.entity) notes.push(`"${entity}" recurs, and is taken to tell whose each row is.`);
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

/** The features of a schema as a job declares them, with notes on the columns that it leaves out or that have outliers. */
export function declareFeatures(rows: TableRows, schema: DataSchema, options: ReadOptions) {
  const features = featuresInFileOrder(schema).map(({ name, type }): FeatureDeclaration => ({ name, type }));
  const notes = explainUnusedColumns(schema).map(({ name, cause }) => `"${name}" is left out, since ${cause}.`);
  if (schema.leftOut?.some(({ reason }) => reason === 'date'))
    notes.push('To train on dates, move their column from ignore to features, with the type date.');
  return { features, notes: [...notes, ...listOutlierWarnings(rows, options)] };
}
