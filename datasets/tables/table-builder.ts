import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { checkSize } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import {
  createMissingPredicate,
  type DecimalMark,
  isNumber,
  isPlainNumber,
  normalizeColumnName,
  normalizeText,
  parseBoolean,
  parseNumber,
} from './cells.js';
import { assignColumnRoles, type ColumnRoles } from './column-roles.js';
import { ColumnStore, growArray, type TableCell } from './column-store.js';
import { FEW_CLASSES, type TableRows } from './table-types.js';

export interface TableLayout {
  readonly source: string;
  readonly names: readonly string[];
  /** Where the names are in the file, for error messages. */
  readonly where: string;
  /** Undefined if the file has not shown which it uses. A cell that could be read both ways is then an error. */
  readonly mark?: DecimalMark;
  /** Whether a column's first cell decides if it holds numbers, so that a bad row is refused when it is added. */
  readonly typesFromFirstRow?: boolean;
  /** Where a row is in the file, for error messages. */
  placeOf(rowNumber: number): string;
}

/**
 * Builds a table from rows in any format. This is the only place where a cell is parsed as a number, a string or a
 * missing value.
 */
export class TableBuilder {
  readonly #roles: ColumnRoles;
  readonly #stores: ColumnStore[];
  /** Each feature's type in the job's `data.types`, if it has one. */
  readonly #types: (ReadOptions['types'][string] | undefined)[];
  readonly #isMissing: (text: string) => boolean;
  readonly #missingNumbers: number[];
  readonly #labels: string[] = [];
  readonly #groups: string[] = [];
  #rowNumbers = new Int32Array(0);

  constructor(
    private readonly layout: TableLayout,
    private readonly options: ReadOptions,
  ) {
    this.#roles = assignColumnRoles(layout.names, options, layout.where);
    this.#stores = this.#roles.features.map((position) => new ColumnStore(normalizeText(layout.names[position])));
    const types = new Map(Object.entries(options.types).map(([name, type]) => [normalizeColumnName(name), type]));
    this.#types = this.#stores.map(({ name }) => types.get(normalizeColumnName(name)));
    this.#isMissing = createMissingPredicate(options.missingValues);
    this.#missingNumbers = options.missingValues.map(Number).filter(Number.isFinite);
  }

  /** Takes a row, or throws and takes none of it. `validateLabel` may refuse its label. */
  add(row: readonly unknown[], rowNumber: number, validateLabel?: (label: string) => void): void {
    const { label, group, features } = this.#roles;
    const { missing } = this.options;
    const cells = features.map((position, i) => this.#parseFeature(row[position], i, rowNumber));
    const labelText = label === undefined ? '' : this.#parseLabel(row[label], label, rowNumber);
    const missingFeature = missing === 'fill' ? undefined : features[cells.indexOf(undefined)];
    const missingColumn = labelText === undefined ? label : missingFeature;
    if (missingColumn !== undefined && missing === 'drop') return;
    if (missingColumn !== undefined) {
      const marker = typeof row[missingColumn] === 'string' && row[missingColumn].trim();
      const hint = marker ? ` If "${marker}" is a value, set data.missingValues to a list without it.` : '';
      throw this.#cellError(
        rowNumber,
        missingColumn,
        `the value is missing. Fill it in, or set data.missing to drop.${hint}`,
      );
    }
    const groupName = group === undefined ? undefined : normalizeText(String(row[group] ?? ''));
    if (groupName === '')
      throw this.#cellError(rowNumber, group as number, 'the value is missing, so the row belongs to no client.');
    validateLabel?.(labelText as string);

    const size = this.#labels.push(labelText as string);
    if (size > this.#rowNumbers.length) {
      checkSize(4 * size * features.length, `The table in ${this.layout.source}`);
      this.#rowNumbers = growArray(this.#rowNumbers);
    }
    this.#rowNumbers[size - 1] = rowNumber;
    if (groupName !== undefined) this.#groups.push(groupName);
    for (let i = 0; i < cells.length; i++) this.#stores[i].push(cells[i]);
  }

  /** The rows so far. Later ones do not change what this returns. */
  finish(): TableRows {
    const { source, names } = this.layout;
    const { label, group } = this.#roles;
    const rowNumbers = this.#rowNumbers;
    if (this.#labels.length === 0) throw inputError(`${source} has no rows of data.`);
    if (!this.layout.typesFromFirstRow) for (const i of this.#stores.keys()) this.#checkUnmixed(i);
    if (label !== undefined) this.#checkLabels(label);
    return {
      kind: 'table',
      source,
      header: names.map(normalizeText),
      label: label === undefined ? undefined : normalizeText(names[label]),
      columns: this.#stores.map(({ column }) => column),
      labels: this.#labels.slice(),
      groups: group === undefined ? undefined : this.#groups.slice(),
      origins: range(this.#labels.length),
      placeOf: (sourceRow) => this.layout.placeOf(rowNumbers[sourceRow]),
    };
  }

  #cellError(rowNumber: number, position: number, problem: string) {
    return inputError(
      `${this.layout.placeOf(rowNumber)}, column "${normalizeText(this.layout.names[position])}": ${problem}`,
    );
  }

  #parseCell(raw: unknown, position: number, rowNumber: number): TableCell {
    const value = typeof raw === 'string' && isPlainNumber(raw, this.layout.mark) ? Number(raw) : raw;
    if (value === undefined || value === null || Number.isNaN(value)) return undefined;
    if (typeof value === 'number') return this.#missingNumbers.includes(value) ? undefined : value;
    if (value instanceof Date) return value.toJSON() ?? undefined;
    if (typeof value === 'object' || typeof value === 'function')
      throw this.#cellError(rowNumber, position, 'it holds neither a number nor text. List the column in data.ignore.');
    const text = normalizeText(String(value));
    if (this.#isMissing(text)) return undefined;
    const { mark } = this.layout;
    if (mark) return parseNumber(text, mark) ?? parseBoolean(text) ?? text;
    const point = parseNumber(text, '.');
    const comma = parseNumber(text, ',');
    if (point === undefined || comma === undefined || point === comma)
      return point ?? comma ?? parseBoolean(text) ?? text;
    const interpretations = `${Math.min(point, comma)} or ${Math.max(point, comma)}`;
    throw this.#cellError(
      rowNumber,
      position,
      `"${text}" could be ${interpretations}. Set data.decimal to "." or ",".`,
    );
  }

  #parseFeature(value: unknown, i: number, rowNumber: number): TableCell {
    const position = this.#roles.features[i];
    const store = this.#stores[i];
    const type = this.#types[i];
    if (type === 'text' && typeof value === 'string')
      return this.#isMissing(normalizeText(value)) ? undefined : normalizeText(value);
    const cell = this.#parseCell(value, position, rowNumber);
    if (cell === undefined) return undefined;
    const { typesFromFirstRow } = this.layout;
    if (type === 'category' || type === 'text' || (typesFromFirstRow && store.strings > 0)) return String(cell);
    if (typeof cell === 'number' && !Number.isFinite(Math.fround(cell)))
      throw this.#cellError(rowNumber, position, `${value} is too large a number.`);
    if (typeof cell === 'string' && (type === 'number' || (typesFromFirstRow && store.numbers > 0)))
      throw this.#cellError(rowNumber, position, `"${cell}" is not a number.`);
    return cell;
  }

  /** "1" at one client and "1.0" at another are the same class, and so are "true" and "TRUE". */
  #parseLabel(value: unknown, position: number, rowNumber: number): string | undefined {
    const cell = this.#parseCell(value, position, rowNumber);
    if (typeof cell !== 'number' || Number.isFinite(Math.fround(cell))) return cell?.toString();
    throw this.#cellError(rowNumber, position, `${value} is too large a number.`);
  }

  /** Refuses a mostly numeric column with a stray string, which would otherwise make it categorical. */
  #checkUnmixed(i: number): void {
    const store = this.#stores[i];
    if (store.strings === 0 || this.#types[i]) return;
    const { distinctStrings } = store;
    if (store.numbers < store.strings && 2 * distinctStrings.filter(isNumber).length <= distinctStrings.length) return;
    const [word] = distinctStrings;
    const advice = isNumber(word)
      ? `it has the other decimal mark than the rest of the file. Correct it, or set data.decimal.`
      : `most of the column is. Correct it, add it to data.missingValues, or make the column a category in data.types.`;
    throw this.#cellError(
      this.#rowNumbers[store.findFirstRow(word)],
      this.#roles.features[i],
      `"${word}" is not a number${isNumber(word) ? ':' : ', and'} ${advice}`,
    );
  }

  /** Refuses numeric labels with a stray string, which would otherwise turn regression into classification. */
  #checkLabels(position: number): void {
    const { task } = this.options;
    const labels = this.#labels;
    const isNonNumeric = (label: string) => !Number.isFinite(Number(label));
    const row = labels.findIndex(isNonNumeric);
    if (row < 0 || task === 'classification') return;
    const numbers = labels.filter((label) => !isNonNumeric(label));
    if (task === 'auto' && (2 * numbers.length < labels.length || new Set(numbers).size <= FEW_CLASSES)) return;
    const advice = 'Correct it, or set data.task to classification.';
    throw this.#cellError(this.#rowNumbers[row], position, `"${labels[row]}" is not a number. ${advice}`);
  }
}
