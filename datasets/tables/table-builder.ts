import { CoveyError, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { checkSize } from '../data-file.js';
import { formatLabelSet, parseLabelSet } from '../label-sets.js';
import { findObjective } from '../objectives/index.js';
import type { CensoredLabelReader, LabelSetReader } from '../objectives/objective.js';
import { type ColumnType, createTypeLookup, type ReadOptions } from '../read-options.js';
import {
  createMissingPredicate,
  type DecimalMark,
  isNumber,
  isPlainNumber,
  normalizeLabel,
  normalizeText,
  parseBoolean,
  parseNumber,
} from './cells.js';
import { assignColumnRoles, type ColumnRoles } from './column-roles.js';
import { ColumnStore, growArray, type TableCell } from './column-store.js';
import { ContractCheck, describeUndeclaredLabel } from './contract-check.js';
import { createDateParser } from './dates.js';
import { findIdentifierKind } from './identifiers.js';
import { NumberSpellings } from './number-spellings.js';
import { FEW_CLASSES, type TableRows } from './table-types.js';
import { createTimeParser } from './time-column.js';
import { cutWindows } from './windows.js';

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
  /** Each feature's type in the job, if it has one. */
  readonly #types: (ColumnType | undefined)[];
  readonly #dateParsers: ReturnType<typeof createDateParser>[] = [];
  readonly #spellings: NumberSpellings[] = [];
  readonly #isMissing: (text: string) => boolean;
  readonly #missingNumbers: number[];
  /** A file that stores float32 has -999.9 as the nearest number of that type. */
  readonly #missingFloats: number[];
  readonly #declaredLabels: ReadonlySet<string> | undefined;
  /** Set for a file whose job declares its columns or labels. A bad cell then does not end the reading. */
  readonly #contract: ContractCheck | undefined;
  readonly #labelSets: LabelSetReader | undefined;
  readonly #censoredLabels: CensoredLabelReader | undefined;
  readonly #labels: string[] = [];
  readonly #groups: string[] = [];
  readonly #entities: string[] = [];
  readonly #parseTimeCell: ReturnType<typeof createTimeParser>;
  readonly #times = { values: [] as number[], texts: [] as string[] };
  #rowNumbers = new Int32Array(0);

  constructor(
    private readonly layout: TableLayout,
    private readonly options: ReadOptions,
  ) {
    const { folderFormat, labelSets, censoredLabels } = findObjective(options) ?? {};
    if (folderFormat)
      throw inputError(`${layout.where}: this is a table, and ${options.task} needs ${folderFormat.examples}.`);
    this.#labelSets = labelSets;
    this.#censoredLabels = censoredLabels;
    this.#parseTimeCell = createTimeParser(layout.mark, options.dayFirst);
    this.#roles = assignColumnRoles(layout.names, options, layout.where);
    this.#stores = this.#roles.features.map(({ name }) => new ColumnStore(name));
    const typeOf = createTypeLookup(options);
    this.#types = this.#stores.map(({ name }) => typeOf(name));
    this.#isMissing = createMissingPredicate(options.missingValues);
    this.#missingNumbers = options.missingValues.map(Number).filter(Number.isFinite);
    this.#missingFloats = this.#missingNumbers.map(Math.fround);
    this.#declaredLabels = options.labels && new Set(options.labels.map(normalizeLabel));

    const contract = new ContractCheck(layout.source, this.#roles.missing, this.#roles.undeclared);
    if (layout.typesFromFirstRow) contract.throwIfDifferent();
    else if ((options.features || options.labels) && !options.only) this.#contract = contract;
  }

  /** The positions of the columns that have a role. */
  get readPositions(): number[] {
    const { label, labelColumns = [], event, time, group, entity, features } = this.#roles;
    return [label, ...labelColumns, event, time, group, entity, ...features.map(({ position }) => position)].filter(
      (each) => each !== undefined,
    );
  }

  /** Takes a row, or throws and takes none of it. `validateLabel` may refuse its label. */
  add(row: readonly unknown[], rowNumber: number, validateLabel?: (label: string) => void): void {
    const { label, labelColumns, event, time, group, entity, features } = this.#roles;
    const cells = features.map(({ position }, i) => {
      if (position === undefined) return undefined;
      try {
        return this.#parseFeature(row[position], i, position, rowNumber);
      } catch (error) {
        this.#reportBadCell(position, error);
        // Any value will do, since the file is refused in the end.
        return 0;
      }
    });
    const flags = labelColumns?.map((position) => this.#parseFlag(row[position], position, rowNumber));
    const isEvent = event !== undefined && this.#parseFlag(row[event], event, rowNumber);
    const labelText = flags
      ? formatLabelSet(this.options.labelColumns?.filter((_, i) => flags[i]) ?? [])
      : this.#parseLabelOf(row, rowNumber, isEvent);
    const timeValue = time === undefined ? 0 : this.#parseTime(row[time], time, rowNumber);
    const entityName = entity === undefined ? '' : this.#parseEntity(row[entity]);
    const gaps = this.options.missing === 'fill' ? [] : features.filter((_, i) => cells[i] === undefined);
    const missingColumn = [
      labelText === undefined ? label : undefined,
      labelColumns?.find((_, i) => flags?.[i] === undefined),
      isEvent === undefined ? event : undefined,
      timeValue === undefined ? time : undefined,
      entityName === undefined ? entity : undefined,
      ...gaps.map(({ position }) => position),
    ].find((position) => position !== undefined);
    if (missingColumn !== undefined) {
      if (this.options.missing !== 'drop')
        this.#reportBadCell(missingColumn, this.#missingValueError(row, missingColumn, rowNumber));
      return;
    }
    const groupName = group === undefined ? undefined : normalizeText(String(row[group] ?? ''));
    if (groupName === '')
      throw this.#cellError(rowNumber, group as number, 'the value is missing, so the row belongs to no client.');
    if (label !== undefined && labelText) {
      const classes = this.#labelSets ? parseLabelSet(labelText) : [labelText];
      for (const name of classes) this.#checkDeclaredLabel(name, label, rowNumber);
    }
    validateLabel?.(labelText as string);

    const size = this.#labels.push(labelText as string);
    if (size > this.#rowNumbers.length) {
      checkSize(4 * size * features.length, `The table in ${this.layout.source}`);
      this.#rowNumbers = growArray(this.#rowNumbers);
    }
    this.#rowNumbers[size - 1] = rowNumber;
    if (groupName !== undefined) this.#groups.push(groupName);
    if (entityName) this.#entities.push(entityName);
    if (time !== undefined) {
      this.#times.values.push(timeValue as number);
      const cell = row[time];
      this.#times.texts.push(cell instanceof Date ? cell.toJSON() : String(cell).trim());
    }
    for (let i = 0; i < cells.length; i++) this.#stores[i].push(cells[i]);
  }

  /** The rows so far. Later ones do not change what this returns. */
  finish(): TableRows {
    const { source, names } = this.layout;
    const { label, group, entity, features, undeclared } = this.#roles;
    const rowNumbers = this.#rowNumbers;
    this.#contract?.throwIfDifferent();
    if (this.#labels.length === 0) throw inputError(`${source} has no rows of data.`);
    if (!this.layout.typesFromFirstRow) for (const i of this.#stores.keys()) this.#checkUnmixed(i);
    if (label !== undefined) this.#checkLabels(label);
    const warnings = this.#spellings.flatMap((spellings, i) => spellings.listWarnings(source, features[i].name));
    const table: TableRows = {
      ...(warnings.length > 0 && { warnings }),
      kind: 'table',
      source,
      header: names.map(normalizeText),
      label: label === undefined ? undefined : normalizeText(names[label]),
      columns: this.#stores.map(({ column }) => column),
      undeclared,
      absent: features.filter(({ position }) => position === undefined).map(({ name }) => name),
      labels: this.#labels.slice(),
      groups: group === undefined ? undefined : this.#groups.slice(),
      entities: entity === undefined ? undefined : this.#entities.slice(),
      origins: range(this.#labels.length),
      placeOf: (sourceRow) => this.layout.placeOf(rowNumbers[sourceRow]),
    };
    return this.options.window ? cutWindows(table, this.#times, this.options) : table;
  }

  /** Throws the error, unless all of the file's are to be reported together. */
  #reportBadCell(position: number, error: unknown): void {
    if (!this.#contract || !(error instanceof CoveyError)) throw error;
    this.#contract.addBadCell(normalizeText(this.layout.names[position]), error.message);
  }

  #missingValueError(row: readonly unknown[], position: number, rowNumber: number) {
    const marker = typeof row[position] === 'string' && row[position].trim();
    const hint = marker ? ` If "${marker}" is a value, set data.missingValues to a list without it.` : '';
    const isTagList = this.#labelSets && position === this.#roles.label;
    const blankHint = isTagList ? ' If no label applies, leave the cell blank.' : '';
    return this.#cellError(
      rowNumber,
      position,
      `the value is missing. Fill it in, or set data.missing to drop.${blankHint}${hint}`,
    );
  }

  #checkDeclaredLabel(label: string, position: number, rowNumber: number): void {
    if (!this.#declaredLabels || this.#declaredLabels.has(normalizeLabel(label))) return;
    const problem = describeUndeclaredLabel(label, this.options.labels ?? []);
    this.#reportBadCell(position, this.#cellError(rowNumber, position, problem));
    this.#contract?.addUnknownLabel(label);
  }

  /** An id is kept as it is written, since a long one would lose digits as a number. */
  #parseEntity(value: unknown): string | undefined {
    const text = normalizeText(String(value ?? ''));
    return this.#isMissing(text) ? undefined : text;
  }

  #cellError(rowNumber: number, position: number, problem: string) {
    return inputError(
      `${this.layout.placeOf(rowNumber)}, column "${normalizeText(this.layout.names[position])}": ${problem}`,
    );
  }

  #parseCell(raw: unknown, position: number, rowNumber: number): TableCell {
    if (typeof raw === 'number' && this.#missingFloats.includes(raw)) return undefined;
    const cell = this.#parseValue(raw, position, rowNumber);
    return typeof cell === 'number' && this.#missingNumbers.includes(cell) ? undefined : cell;
  }

  #parseValue(raw: unknown, position: number, rowNumber: number): TableCell {
    const value = typeof raw === 'string' && isPlainNumber(raw, this.layout.mark) ? Number(raw) : raw;
    if (value === undefined || value === null || Number.isNaN(value)) return undefined;
    if (typeof value === 'number') return value;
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

  #parseFeature(value: unknown, i: number, position: number, rowNumber: number): TableCell {
    const store = this.#stores[i];
    const type = this.#types[i];
    if (type === 'text' && typeof value === 'string')
      return this.#isMissing(normalizeText(value)) ? undefined : normalizeText(value);
    const cell = this.#parseCell(value, position, rowNumber);
    if (cell === undefined) return undefined;
    if (type === 'date') return this.#parseDate(cell, i, position, rowNumber);
    if (typeof cell === 'number' && (type === 'category' || (!type && store.strings > 0))) {
      this.#spellings[i] ??= new NumberSpellings();
      this.#spellings[i].add(cell, String(value).trim());
    }
    const { typesFromFirstRow } = this.layout;
    if (type === 'category' || type === 'text' || (typesFromFirstRow && store.strings > 0)) return String(cell);
    if (typeof cell === 'number' && !Number.isFinite(Math.fround(cell)))
      throw this.#cellError(rowNumber, position, `${value} is too large a number.`);
    if (typeof cell === 'string' && (type === 'number' || (typesFromFirstRow && store.numbers > 0)))
      throw this.#cellError(rowNumber, position, `"${cell}" is not a number.`);
    return cell;
  }

  #parseDate(cell: number | boolean | string, i: number, position: number, rowNumber: number): number {
    this.#dateParsers[i] ??= createDateParser(this.options.dayFirst);
    const date = this.#dateParsers[i](typeof cell === 'number' ? cell : String(cell));
    if ('days' in date) return date.days;
    throw this.#cellError(rowNumber, position, `"${cell}" ${date.problem}.`);
  }

  #parseTime(value: unknown, position: number, rowNumber: number): number | undefined {
    if (Number.isNaN(value) || this.#isMissing(normalizeText(String(value ?? '')))) return undefined;
    const parsed = this.#parseTimeCell(value);
    if ('time' in parsed) return parsed.time;
    throw this.#cellError(rowNumber, position, `"${value}" ${parsed.problem}.`);
  }

  /** A cell in `data.event`, or in one of `data.labelColumns`. */
  #parseFlag(value: unknown, position: number, rowNumber: number): boolean | undefined {
    const cell = this.#parseCell(value, position, rowNumber);
    if (cell === undefined || typeof cell === 'boolean') return cell;
    if (/^(0|1|yes|no)$/i.test(String(cell))) return /^(1|yes)$/i.test(String(cell));
    throw this.#cellError(rowNumber, position, `"${cell}" is not 0 or 1, true or false, yes or no.`);
  }

  /** What a row has in its one label column. In a time series, a row with no label is still a step of other windows. */
  #parseLabelOf(row: readonly unknown[], rowNumber: number, isEvent = false): string | undefined {
    const { label: position } = this.#roles;
    const { window, missing } = this.options;
    if (position === undefined) return '';
    const value = row[position];
    if (this.#censoredLabels) {
      const time = this.#parseDuration(value, position, rowNumber);
      return time === undefined ? undefined : this.#censoredLabels.format(time, isEvent);
    }
    const fallback = window && missing === 'fill' ? '' : undefined;
    if (!this.#labelSets?.parseCell) return this.#parseLabel(value, position, rowNumber) ?? fallback;
    const marker = typeof value === 'string' || Number.isNaN(value) ? normalizeText(String(value)) : '';
    if (marker && this.#isMissing(marker)) return fallback;
    const parsed = this.#labelSets.parseCell(value, this.options);
    if ('labels' in parsed) return formatLabelSet(parsed.labels);
    throw this.#cellError(rowNumber, position, parsed.problem);
  }

  /** A cell in `data.time`. */
  #parseDuration(value: unknown, position: number, rowNumber: number): number | undefined {
    const cell = this.#parseCell(value, position, rowNumber);
    if (cell === undefined || (typeof cell === 'number' && cell >= 0 && Number.isFinite(Math.fround(cell))))
      return cell;
    const problem = `"${value}" is not a length of time. Give a number of 0 or more, such as the days since the start.`;
    throw this.#cellError(rowNumber, position, problem);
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
    // Ids and contact details come in mixed forms, and are left out whatever they hold.
    if (!isNumber(word) && (this.options.allowsMixedColumns || findIdentifierKind(store.column))) return;
    const advice = isNumber(word)
      ? `it has the other decimal mark than the rest of the file. Correct it, or set data.decimal.`
      : `most of the column is. Correct it, add it to data.missingValues, or make the column a category in data.types.`;
    throw this.#cellError(
      this.#rowNumbers[store.findFirstRow(word)],
      this.#roles.features[i].position as number,
      `"${word}" is not a number${isNumber(word) ? ':' : ', and'} ${advice}`,
    );
  }

  /** Refuses numeric labels with a stray string, which would otherwise turn regression into classification. */
  #checkLabels(position: number): void {
    const { task } = this.options;
    const labels = this.#labels;
    const isNonNumeric = (label: string) => !Number.isFinite(Number(label));
    const row = labels.findIndex(isNonNumeric);
    if (row < 0 || task === 'classification' || this.#labelSets || this.#censoredLabels) return;
    const numbers = labels.filter((label) => !isNonNumeric(label));
    if (task === 'auto' && (2 * numbers.length < labels.length || new Set(numbers).size <= FEW_CLASSES)) return;
    const advice = 'Correct it, or set data.task to classification.';
    throw this.#cellError(this.#rowNumbers[row], position, `"${labels[row]}" is not a number. ${advice}`);
  }
}
