import { CsvError } from '#csv';
import { CoveyError, inputError } from '../../shared/errors.js';
import type { DataFile } from '../file.js';
import { type Reading, reading } from '../options.js';
import type { Table } from '../rows.js';
import { TableBuilder } from '../tables/builder.js';
import { nameKey } from '../tables/cells.js';
import { numbered } from '../tables/roles.js';
import { type Dialect, dialectOf, eachQuoted } from './dialect.js';
import { inWholeLines, MAX_RECORD_LENGTH, withText } from './text.js';

class BadQuote extends CoveyError {
  constructor(
    where: string,
    readonly delimiter: string,
  ) {
    super(
      'input',
      `${where}: a quotation mark opens a field and is not closed where it ends. Write one in text as "".`,
    );
  }
}

/** A header's own, or else the job's. Rows to predict may lack the label's. */
function namesOf({ header, width }: Dialect, { columns, label, only }: Reading, where: string): readonly string[] {
  if (header || !columns) return header ?? numbered('column', width);
  const unlabelled = only && columns.filter((name) => nameKey(name) !== nameKey(label || ''));
  const names = [columns, unlabelled, only].find((each) => each?.length === width);
  if (names) return names;
  throw inputError(`${where}: it has no header and ${width} fields, where ${columns.length} are expected.`);
}

interface Builder<Result> {
  add(cells: string[], line: number): void;
  finish(): Result;
}
type Build<Result> = (layout: ConstructorParameters<typeof TableBuilder>[0]) => Builder<Result>;

/** Takes a file's text piece by piece, and hands each record to a builder. */
class Reader<Result> {
  readonly #dialect: Dialect;
  readonly #builder: Builder<Result>;
  /** The lines that are done with. */
  #line = 0;
  /** The start of a record that a later piece will end. */
  #open = '';

  constructor(
    private readonly name: string,
    start: string,
    options: Reading,
    private readonly quoted: boolean,
    build: Build<Result>,
  ) {
    this.#dialect = dialectOf(name, start, options, quoted);
    const where = this.#placeOf(this.#dialect.line);
    const placeOf = this.#placeOf;
    const names = namesOf(this.#dialect, options, where);
    this.#builder = build({ source: name, names, where, placeOf, mark: this.#dialect.mark });
  }

  take(piece: string): void {
    const text = this.#open + piece;
    const { delimiter } = this.#dialect;
    this.#open = '';
    // Lines with no quotes need no parser, and splitting them is several times faster.
    if (!this.quoted || !text.includes('"')) {
      for (const line of text.slice(0, -1).split('\n')) this.#record(line.split(delimiter), ++this.#line);
      return;
    }
    const before = this.#line;
    try {
      eachQuoted(text, delimiter, (cells, line) => {
        this.#line = before + line;
        this.#record(cells, this.#line);
      });
    } catch (error) {
      if (!(error instanceof CsvError)) throw error;
      this.#open = text
        .split('\n')
        .slice(this.#line - before)
        .join('\n');
      if (error.code !== 'CSV_QUOTE_NOT_CLOSED' || this.#open.length > MAX_RECORD_LENGTH) throw this.#badQuote();
    }
  }

  finish(): Result {
    if (this.#open) throw this.#badQuote();
    return this.#builder.finish();
  }

  readonly #placeOf = (line: number) => `${this.name}, line ${line}`;

  #badQuote(): BadQuote {
    return new BadQuote(this.#placeOf(this.#line + 1), this.#dialect.delimiter);
  }

  #record(cells: string[], line: number): void {
    const { header, width, line: first } = this.#dialect;
    if (line < first || (header && line === first) || !cells.some((cell) => cell.trim())) return;
    if (cells.length !== width) {
      const others = header ? 'the header has' : 'most rows have';
      throw inputError(`${this.#placeOf(line)}: it has ${cells.length} fields, and ${others} ${width}.`);
    }
    // Files that were joined end to end may repeat their header.
    if (!header?.every((name, i) => name === cells[i].trim())) this.#builder.add(cells, line);
  }
}

/** How much of a file its dialect is judged by. */
const SAMPLE_LENGTH = 2 ** 18;

const read = <Result>(file: DataFile, options: Reading, quoted: boolean, build: Build<Result>) =>
  withText(file, async (pieces) => {
    let [reader, start]: [Reader<Result> | undefined, string] = [undefined, ''];
    const begin = () => {
      reader = new Reader(file.name, start, options, quoted, build);
      if (start) reader.take(start);
      return reader;
    };
    for await (const piece of inWholeLines(file.name, pieces)) {
      if (reader) (reader as Reader<Result>).take(piece);
      else start += piece;
      if (!reader && start.length >= SAMPLE_LENGTH) begin();
    }
    return (reader ?? begin()).finish();
  });

/** Tabs often come with no quoting, and any quotes are then text. */
const readEither = <Result>(file: DataFile, options: Reading, build: Build<Result>): Promise<Result> =>
  read(file, options, true, build).catch((error) => {
    if (!(error instanceof BadQuote && error.delimiter === '\t')) throw error;
    return read(file, options, false, build);
  });

/** Reads comma-, semicolon- or tab-separated text. */
export const readCsv = (file: DataFile, options: Reading): Promise<Table> =>
  readEither(file, options, (layout) => new TableBuilder(layout, options));

/** The same text with a header, as an object for each row. The keys are in lower case. */
export const readCsvObjects = (file: DataFile) =>
  readEither(file, reading({ header: true }), ({ names, placeOf }) => {
    const keys = names.map(nameKey);
    const rows: { where: string; value: unknown }[] = [];
    return {
      add: (cells, line) =>
        rows.push({ where: placeOf(line), value: Object.fromEntries(keys.map((key, i) => [key, cells[i].trim()])) }),
      finish: () => rows,
    };
  });
