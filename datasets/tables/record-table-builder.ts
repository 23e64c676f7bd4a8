import { inputError } from '../../shared/errors.js';
import { isList, isRecord } from '../../shared/objects.js';
import { findObjective } from '../objectives/index.js';
import type { ReadOptions } from '../read-options.js';
import { normalizeColumnName } from './cells.js';
import { TableBuilder, type TableLayout } from './table-builder.js';
import type { TableRows } from './table-types.js';

const MAX_DEPTH = 8;

/**
 * A record's cells by their columns' names. A list `x` gives `x1`, `x2` and so on, and an object `a` gives `a.b`.
 * A list of labels stays one cell.
 */
export function flattenRecord(
  record: object,
  isIgnored: (name: string) => boolean,
  options: Partial<ReadOptions> = {},
): Map<string, unknown> {
  const listColumn = findObjective(options)?.labelSets?.parseCell && normalizeColumnName(options.label || 'label');
  const cells = new Map<string, unknown>();
  const visit = (name: string, value: unknown, depth: number): void => {
    const nested = typeof value === 'object' && depth < MAX_DEPTH && !(value instanceof Date);
    if (nested && isIgnored(name)) return;
    const isLabelList = listColumn !== undefined && normalizeColumnName(name) === listColumn;
    if (nested && isList(value) && !isLabelList) {
      for (let i = 0; i < value.length; i++) visit(`${name}${depth > 1 ? '.' : ''}${i + 1}`, value[i], depth + 1);
    } else if (nested && isRecord(value) && !isLabelList) {
      for (const [key, part] of Object.entries(value)) visit(`${name}.${key}`, part, depth + 1);
    } else cells.set(name, value);
  };
  for (const [name, value] of Object.entries(record)) visit(name, value, 1);
  return cells;
}

/** The first this many records decide the columns. */
const HEADER_SAMPLE_RECORDS = 1000;

/** Builds a table from objects, such as JSON records. A field that a record leaves out is a missing value. */
export class RecordTableBuilder {
  readonly #ignored: ReadonlySet<string>;
  /** Each column's position, by its normalised name and by each spelling seen so far. */
  readonly #positions = new Map<string, number>();
  readonly #names: string[] = [];
  /** The position of each record's last field, which is the label by default. */
  readonly #lastFields = new Set<number>();
  readonly #pendingRows: [row: unknown[], place: number][] = [];
  #builder: TableBuilder | undefined;

  constructor(
    private readonly layout: Pick<TableLayout, 'source' | 'placeOf'>,
    private readonly options: ReadOptions,
  ) {
    this.#ignored = new Set(options.ignore.map(normalizeColumnName));
  }

  add(record: unknown, rowNumber: number): void {
    const where = () => this.layout.placeOf(rowNumber);
    if (!isRecord(record)) throw inputError(`${where()}: a record must be an object, with a field for each column.`);
    const row: unknown[] = [];
    let last = 0;
    for (const [name, value] of flattenRecord(
      record,
      (each) => this.#ignored.has(normalizeColumnName(each)),
      this.options,
    )) {
      let position = this.#positions.get(name) ?? this.#positions.get(normalizeColumnName(name));
      if (position === undefined && this.#builder) {
        if (
          value === null ||
          this.options.only ||
          this.options.features ||
          this.#ignored.has(normalizeColumnName(name))
        )
          continue;
        throw inputError(
          `${where()}: none of the first ${HEADER_SAMPLE_RECORDS} records has "${name}". Give it to one, or list it in data.ignore.`,
        );
      }
      position ??= this.#names.push(name) - 1;
      if (!this.#positions.has(name)) this.#positions.set(name, position).set(normalizeColumnName(name), position);
      row[position] = value;
      if (!this.#builder && !this.#ignored.has(normalizeColumnName(name))) last = position;
    }
    if (this.#builder) {
      this.#builder.add(row, rowNumber);
      return;
    }
    this.#lastFields.add(last);
    this.#pendingRows.push([row, rowNumber]);
    if (this.#pendingRows.length === HEADER_SAMPLE_RECORDS) this.#startBuilder();
  }

  finish(): TableRows {
    if (!this.#builder && this.#pendingRows.length === 0)
      throw inputError(`${this.layout.source} has no rows of data.`);
    return (this.#builder ?? this.#startBuilder()).finish();
  }

  #startBuilder(): TableBuilder {
    const { source } = this.layout;
    const options = { ...this.options };
    // An optional field may first appear in a later record, which only a file with more records can have.
    const mayHaveMore = this.#pendingRows.length === HEADER_SAMPLE_RECORDS;
    for (const { name, optional } of options.features ?? []) {
      if (mayHaveMore && optional && !this.#positions.has(normalizeColumnName(name)))
        this.#positions.set(normalizeColumnName(name), this.#names.push(name) - 1);
    }
    if (!options.unlabelled && !options.features && !this.#positions.has('label')) {
      if (options.label === undefined && this.#lastFields.size > 1)
        throw inputError(`${source}: its records end with different fields, so name the label in data.label.`);
      options.label ??= this.#names[[...this.#lastFields][0]];
    }
    const layout = { ...this.layout, names: this.#names, where: source, mark: options.decimal ?? '.' };
    this.#builder = new TableBuilder(layout, options);
    for (const [row, rowNumber] of this.#pendingRows.splice(0)) this.#builder.add(row, rowNumber);
    return this.#builder;
  }
}
