import { CsvError, parse } from '#csv';
import { inputError } from '../shared/errors.js';
import { suggest } from '../shared/suggest.js';
import type { NamedBytes } from './idx.js';
import type { Rows } from './rows.js';
import { MAX_CLASSES } from './schema.js';

export interface TableOptions {
  /** The column to predict. By default the one named "label", or else the last. */
  readonly label?: string;
  /** Columns that are not features. A site need not have them. */
  readonly ignore?: readonly string[];
  /** A column to keep aside as each row's group. */
  readonly groupBy?: string;
  /** For prediction: read these columns and no label. Every row's label is then empty. */
  readonly unlabelled?: readonly string[];
}

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MISSING = /^(|\?|n\/?a|nan|null)$/i;
/** More distinct fractions than this are measurements, not classes. */
const MAX_FRACTIONAL_CLASSES = 20;

function decode({ name, bytes }: NamedBytes): string {
  const utf16 = { 'ff,fe': 'utf-16le', 'fe,ff': 'utf-16be' }[
    Array.from(bytes.subarray(0, 2), (byte) => byte.toString(16)).join()
  ];
  if (utf16) return new TextDecoder(utf16).decode(bytes);
  if (bytes.subarray(0, 4096).includes(0))
    throw inputError(`${name} is not a text file. Give a CSV file, or a folder of IDX files.`);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder('latin1').decode(bytes);
  }
}

/** Calls `visit` with each record that is not blank, and the line that it ends on. */
function eachRecord(file: NamedBytes, visit: (cells: string[], line: number) => void): void {
  const text = decode(file).replace(/\r\n?/g, '\n');
  const firstLine = (/\S.*/.exec(text)?.[0] ?? '').replace(/"[^"]*"/g, '');
  const [delimiter] = [',', ';', '\t'].sort((a, b) => firstLine.split(b).length - firstLine.split(a).length);
  try {
    parse(text, {
      delimiter,
      trim: true,
      relax_column_count: true,
      on_record(cells: string[], { lines }) {
        if (cells.some(Boolean))
          visit(
            cells.map((cell) => cell.trim()),
            lines,
          );
        return null;
      },
    });
  } catch (error) {
    throw error instanceof CsvError ? inputError(`${file.name}, line ${error.lines}: ${error.message}.`) : error;
  }
}

function readHeader(names: string[], options: TableOptions, where: string) {
  const fail = (problem: string) => inputError(`${where}: ${problem}`);
  // Columns may be named 0, 1, 2 or after years, but not after fractions.
  if (
    names.every((name) => NUMBER.test(name)) ||
    (names.slice(0, -1).every((name) => NUMBER.test(name)) &&
      names.some((name) => NUMBER.test(name) && name.includes('.')))
  )
    throw fail('this row holds numbers, but the first row must name the columns.');
  if (names.length < 2 && !options.unlabelled)
    throw fail('the first row must name at least two columns, separated by commas, semicolons or tabs.');
  const repeated = names.find((name, i) => name && names.indexOf(name) !== i);
  if (repeated) throw fail(`two columns are named "${repeated}". Rename one.`);
  const find = (name: string, key: string) => {
    if (!names.includes(name))
      throw fail(`${key} is "${name}", but no column has that name. ${suggest(name, names.filter(Boolean))}`);
    return names.indexOf(name);
  };
  if (options.unlabelled) {
    return {
      names,
      label: undefined,
      group: undefined,
      features: options.unlabelled.map((name) => find(name, 'an input of the model')),
    };
  }
  const group = options.groupBy === undefined ? undefined : find(options.groupBy, 'data.partition.column');
  // A column with no name is a spreadsheet's padding or pandas' row number.
  const usable = names.filter((name, i) => name && i !== group && !options.ignore?.includes(name));
  const label = find(
    options.label ?? usable.find((name) => name.toLowerCase() === 'label') ?? usable.at(-1) ?? '',
    'data.label',
  );
  const features = usable.map((name) => names.indexOf(name)).filter((column) => column !== label);
  if (features.length === 0) throw fail('no column is left to use as a feature.');
  return { names, label, group, features };
}

/** A table with a header row, numeric features and a column of classes. Whatever else it finds is an error with a line. */
export function readCsv(file: NamedBytes, options: TableOptions = {}): Rows {
  let header: ReturnType<typeof readHeader> | undefined;
  const [labels, groups]: string[][] = [[], []];
  let values = new Float32Array(0);

  eachRecord(file, (cells, line) => {
    const where = `${file.name}, line ${line}`;
    if (!header) {
      header = readHeader(cells, options, where);
      return;
    }
    const { names, label, group, features } = header;
    if (cells.length !== names.length)
      throw inputError(`${where}: it has ${cells.length} fields, and the header has ${names.length}.`);
    const cell = (column: number) => {
      // "NA" may well be a region or a class, so only a feature takes it for a gap.
      if (cells[column] === '' || (column !== label && column !== group && MISSING.test(cells[column]))) {
        throw inputError(`${where}, column "${names[column]}": the value is missing. Fill it in, or remove the row.`);
      }
      return cells[column];
    };
    const start = labels.length * features.length;
    if (start === values.length) {
      const larger = new Float32Array(2 * start + features.length);
      larger.set(values);
      values = larger;
    }
    for (const [i, column] of features.entries()) {
      values[start + i] = NUMBER.test(cell(column)) ? Number(cells[column]) : Number.NaN;
      if (!Number.isFinite(values[start + i])) {
        throw inputError(
          `${where}, column "${names[column]}": "${cells[column]}" is not a number in the form 1234.5. Correct it, or list the column in data.ignore.`,
        );
      }
    }
    // "1" at one site and "1.0" at another are the same class.
    const name = label === undefined ? '' : cell(label);
    labels.push(NUMBER.test(name) ? String(Number(name)) : name);
    if (group !== undefined) groups.push(cell(group));
  });

  if (!header || labels.length === 0) throw inputError(`${file.name} has no rows of data.`);
  const { names, label, group, features } = header;
  const classes = [...new Set(labels)];
  if (
    classes.length > MAX_CLASSES ||
    classes.filter((name) => NUMBER.test(name) && name.includes('.')).length > MAX_FRACTIONAL_CLASSES
  ) {
    throw inputError(
      `${file.name}: column "${names[label ?? 0]}" has ${classes.length} different values, too many for classes. Set data.label to the column to predict.`,
    );
  }
  const width = features.length;
  return {
    source: file.name,
    kind: 'table',
    shape: [width],
    columns: features.map((column) => names[column]),
    labels,
    groups: group === undefined ? undefined : groups,
    write: (row, target, offset) => target.set(values.subarray(row * width, (row + 1) * width), offset),
  };
}
