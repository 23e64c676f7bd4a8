import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/records.js';
import { checkSize } from '../file.js';
import type { Reading } from '../options.js';
import { FEW_CLASSES, type Table } from '../rows.js';
import { type DecimalMark, isNumber, isPlain, missingTest, nameKey, numberIn, tidy, truthIn } from './cells.js';
import { type Cell, ColumnStore, grown } from './column.js';
import { type Roles, rolesOf } from './roles.js';

export interface TableForm {
  readonly source: string;
  readonly names: readonly string[];
  /** The place of the names, for messages. */
  readonly where: string;
  /** Nothing, if the file has shown neither. A cell that could be read both ways is then an error. */
  readonly mark?: DecimalMark;
  /** The first cell of a column settles whether it holds numbers, so that a bad row is refused as it comes. */
  readonly settled?: boolean;
  /** Says where the row is that was added with this number. */
  placeOf(place: number): string;
}

/** Makes a table of rows from any format. This is the one place at which a cell becomes a number, a word or a gap. */
export class TableBuilder {
  readonly #roles: Roles;
  readonly #stores: ColumnStore[];
  /** For each feature, what the job says that it holds. */
  readonly #types: (Reading['types'][string] | undefined)[];
  readonly #isMissing: (text: string) => boolean;
  readonly #missingNumbers: number[];
  readonly #labels: string[] = [];
  readonly #groups: string[] = [];
  #places = new Int32Array(0);

  constructor(
    private readonly form: TableForm,
    private readonly options: Reading,
  ) {
    this.#roles = rolesOf(form.names, options, form.where);
    this.#stores = this.#roles.features.map((position) => new ColumnStore(tidy(form.names[position])));
    const types = new Map(Object.entries(options.types).map(([name, type]) => [nameKey(name), type]));
    this.#types = this.#stores.map(({ name }) => types.get(nameKey(name)));
    this.#isMissing = missingTest(options.missingValues);
    this.#missingNumbers = options.missingValues.map(Number).filter(Number.isFinite);
  }

  /** Takes a row, or throws and takes none of it. `check` may refuse its label. */
  add(row: readonly unknown[], place: number, check?: (label: string) => void): void {
    const { label, group, features } = this.#roles;
    const { missing } = this.options;
    const cells = features.map((position, i) => this.#feature(row[position], i, place));
    const name = label === undefined ? '' : this.#label(row[label], label, place);
    const gap = name === undefined ? label : missing === 'fill' ? undefined : features[cells.indexOf(undefined)];
    if (gap !== undefined && missing === 'drop') return;
    if (gap !== undefined) {
      const marker = typeof row[gap] === 'string' && row[gap].trim();
      const unless = marker ? ` If "${marker}" is a value, set data.missingValues to a list without it.` : '';
      throw this.#fail(place, gap, `the value is missing. Fill it in, or set data.missing to drop.${unless}`);
    }
    const site = group === undefined ? undefined : tidy(String(row[group] ?? ''));
    if (site === '') throw this.#fail(place, group as number, 'the value is missing, so the row belongs to no client.');
    check?.(name as string);

    const size = this.#labels.push(name as string);
    if (size > this.#places.length) {
      checkSize(4 * size * features.length, `The table in ${this.form.source}`);
      this.#places = grown(this.#places);
    }
    this.#places[size - 1] = place;
    if (site !== undefined) this.#groups.push(site);
    for (let i = 0; i < cells.length; i++) this.#stores[i].push(cells[i]);
  }

  /** The rows so far. Later ones do not change what this returns. */
  finish(): Table {
    const { source, names } = this.form;
    const { label, group } = this.#roles;
    const places = this.#places;
    if (this.#labels.length === 0) throw inputError(`${source} has no rows of data.`);
    if (!this.form.settled) for (const i of this.#stores.keys()) this.#checkUnmixed(i);
    if (label !== undefined) this.#checkLabels(label);
    return {
      kind: 'table',
      source,
      header: names.map(tidy),
      label: label === undefined ? undefined : tidy(names[label]),
      columns: this.#stores.map(({ column }) => column),
      labels: this.#labels.slice(),
      groups: group === undefined ? undefined : this.#groups.slice(),
      origins: range(this.#labels.length),
      placeOf: (origin) => this.form.placeOf(places[origin]),
    };
  }

  #fail(place: number, position: number, problem: string) {
    return inputError(`${this.form.placeOf(place)}, column "${tidy(this.form.names[position])}": ${problem}`);
  }

  #read(given: unknown, position: number, place: number): Cell {
    const value = typeof given === 'string' && isPlain(given, this.form.mark) ? Number(given) : given;
    if (value === undefined || value === null || Number.isNaN(value)) return undefined;
    if (typeof value === 'number') return this.#missingNumbers.includes(value) ? undefined : value;
    if (value instanceof Date) return value.toJSON() ?? undefined;
    if (typeof value === 'object' || typeof value === 'function')
      throw this.#fail(place, position, 'it holds neither a number nor text. List the column in data.ignore.');
    const text = tidy(String(value));
    if (this.#isMissing(text)) return undefined;
    const { mark } = this.form;
    if (mark) return numberIn(text, mark) ?? truthIn(text) ?? text;
    const point = numberIn(text, '.');
    const comma = numberIn(text, ',');
    if (point === undefined || comma === undefined || point === comma) return point ?? comma ?? truthIn(text) ?? text;
    const readings = `${Math.min(point, comma)} or ${Math.max(point, comma)}`;
    throw this.#fail(place, position, `"${text}" could be ${readings}. Set data.decimal to "." or ",".`);
  }

  #feature(value: unknown, i: number, place: number): Cell {
    const position = this.#roles.features[i];
    const store = this.#stores[i];
    const type = this.#types[i];
    if (type === 'text' && typeof value === 'string') return this.#isMissing(tidy(value)) ? undefined : tidy(value);
    const cell = this.#read(value, position, place);
    if (cell === undefined) return undefined;
    const { settled } = this.form;
    if (type === 'category' || type === 'text' || (settled && store.words > 0)) return String(cell);
    if (typeof cell === 'number' && !Number.isFinite(Math.fround(cell)))
      throw this.#fail(place, position, `${value} is too large a number.`);
    if (typeof cell === 'string' && (type === 'number' || (settled && store.numbers > 0)))
      throw this.#fail(place, position, `"${cell}" is not a number.`);
    return cell;
  }

  /** "1" at one site and "1.0" at another are the same class, and so are "true" and "TRUE". */
  #label(value: unknown, position: number, place: number): string | undefined {
    const read = this.#read(value, position, place);
    if (typeof read !== 'number' || Number.isFinite(Math.fround(read))) return read?.toString();
    throw this.#fail(place, position, `${value} is too large a number.`);
  }

  /** A stray word must not turn a column of numbers into categories. */
  #checkUnmixed(i: number): void {
    const store = this.#stores[i];
    if (store.words === 0 || this.#types[i]) return;
    const { spellings } = store;
    if (store.numbers < store.words && 2 * spellings.filter(isNumber).length <= spellings.length) return;
    const [word] = spellings;
    const advice = isNumber(word)
      ? `it has the other decimal mark than the rest of the file. Correct it, or set data.decimal.`
      : `most of the column is. Correct it, add it to data.missingValues, or make the column a category in data.types.`;
    throw this.#fail(
      this.#places[store.firstRowOf(word)],
      this.#roles.features[i],
      `"${word}" is not a number${isNumber(word) ? ':' : ', and'} ${advice}`,
    );
  }

  /** Nor may one turn measurements into classes. */
  #checkLabels(position: number): void {
    const { task } = this.options;
    const labels = this.#labels;
    const isWord = (label: string) => !Number.isFinite(Number(label));
    const row = labels.findIndex(isWord);
    if (row < 0 || task === 'classification') return;
    const numbers = labels.filter((label) => !isWord(label));
    if (task === 'auto' && (2 * numbers.length < labels.length || new Set(numbers).size <= FEW_CLASSES)) return;
    const advice = 'Correct it, or set data.task to classification.';
    throw this.#fail(this.#places[row], position, `"${labels[row]}" is not a number. ${advice}`);
  }
}
