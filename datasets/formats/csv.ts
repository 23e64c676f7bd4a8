import { CsvError } from '#csv';
import { CoveyError, inputError } from '../../shared/errors.js';
import type { DataFile } from '../data-file.js';
import { createReadOptions, type ReadOptions } from '../read-options.js';
import { normalizeColumnName } from '../tables/cells.js';
import { TableBuilder } from '../tables/table-builder.js';
import type { TableRows } from '../tables/table-types.js';
import {
  type CsvDialect,
  detectDialect,
  forEachQuotedRecord,
  isComment,
  SPACES,
  splitAtSpaces,
} from './csv-dialect.js';
import { resolveColumnNames } from './table-header.js';
import { chunkByLines, MAX_RECORD_LENGTH } from './text-stream.js';

class UnclosedQuoteError extends CoveyError {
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

interface RecordSink<Result> {
  add(cells: string[], line: number): void;
  finish(): Result;
}
type RecordSinkFactory<Result> = (layout: ConstructorParameters<typeof TableBuilder>[0]) => RecordSink<Result>;

const MAX_SURPLUS_HEADERS = 100_000;

/** Takes a file's text in chunks, and passes each record to a sink. */
class CsvReader<Result> {
  readonly #dialect: CsvDialect;
  readonly #sink: RecordSink<Result>;
  /** The number of lines read so far. */
  #line = 0;
  /** The start of a record that continues in the next chunk. */
  #pending = '';
  /** How many more lines have repeated the header than have held a row. */
  #surplusHeaders = 0;
  /** The blank lines since the last row. */
  #blankLines = 0;

  constructor(
    private readonly name: string,
    sample: string,
    private readonly options: ReadOptions,
    private readonly quoted: boolean,
    createSink: RecordSinkFactory<Result>,
  ) {
    this.#dialect = detectDialect(name, sample, options, quoted);
    const where = this.#placeOf(this.#dialect.line);
    const placeOf = this.#placeOf;
    const names = resolveColumnNames(this.#dialect, options, where);
    this.#sink = createSink({ source: name, names, where, placeOf, mark: this.#dialect.mark });
  }

  push(chunk: string): void {
    const text = this.#pending + chunk;
    const { delimiter } = this.#dialect;
    this.#pending = '';
    if (delimiter === SPACES) {
      for (const line of text.slice(0, -1).split('\n'))
        this.#addRecord(isComment(line) ? [] : splitAtSpaces(line), ++this.#line);
      return;
    }
    // Lines with no quotes need no parser, and splitting them is several times faster.
    if (!this.quoted || !text.includes('"')) {
      for (const line of text.slice(0, -1).split('\n')) this.#addRecord(line.split(delimiter), ++this.#line);
      return;
    }
    const startLine = this.#line;
    try {
      forEachQuotedRecord(text, delimiter, (cells, line) => {
        this.#line = startLine + line;
        this.#addRecord(cells, this.#line);
      });
    } catch (error) {
      if (!(error instanceof CsvError)) throw error;
      this.#pending = text
        .split('\n')
        .slice(this.#line - startLine)
        .join('\n');
      if (error.code !== 'CSV_QUOTE_NOT_CLOSED' || this.#pending.length > MAX_RECORD_LENGTH)
        throw this.#unclosedQuoteError();
    }
  }

  finish(): Result {
    if (this.#pending) throw this.#unclosedQuoteError();
    return this.#sink.finish();
  }

  readonly #placeOf = (line: number) => `${this.name}, line ${line}`;

  #unclosedQuoteError(): UnclosedQuoteError {
    return new UnclosedQuoteError(this.#placeOf(this.#line + 1), this.#dialect.delimiter);
  }

  #addRecord(cells: string[], line: number): void {
    const { header, width, line: firstLine } = this.#dialect;
    if (line < firstLine || (header && line === firstLine)) return;
    if (!cells.some((cell) => cell.trim())) {
      // In a single column a blank line is a missing value, and skipping it would shift every later prediction.
      if (width === 1 && this.options.unlabelled) this.#blankLines++;
      return;
    }
    for (; this.#blankLines > 0; this.#blankLines--) this.#sink.add([''], line - this.#blankLines);
    if (cells.length !== width) {
      const expectedFrom = header ? 'the header has' : 'most rows have';
      throw inputError(`${this.#placeOf(line)}: it has ${cells.length} fields, and ${expectedFrom} ${width}.`);
    }
    // Files that were joined end to end may repeat their header.
    const isHeader = header?.every((name, i) => name === cells[i].trim());
    this.#surplusHeaders += isHeader ? 1 : -1;
    if (this.#surplusHeaders > MAX_SURPLUS_HEADERS)
      throw inputError(`${this.#placeOf(line)}: the file holds little but its header, again and again.`);
    if (!isHeader) this.#sink.add(cells, line);
  }
}

/** How much of a file its dialect is judged by. */
const SAMPLE_LENGTH = 2 ** 18;

async function parseCsv<Result>(
  file: DataFile,
  options: ReadOptions,
  quoted: boolean,
  createSink: RecordSinkFactory<Result>,
): Promise<Result> {
  const startReader = (sample: string) => {
    const reader = new CsvReader(file.name, sample, options, quoted, createSink);
    if (sample) reader.push(sample);
    return reader;
  };
  let reader: CsvReader<Result> | undefined;
  let sample = '';
  for await (const chunk of chunkByLines(file)) {
    if (reader) reader.push(chunk);
    else sample += chunk;
    if (!reader && sample.length >= SAMPLE_LENGTH) reader = startReader(sample);
  }
  return (reader ?? startReader(sample)).finish();
}

/** Tab-separated files often have no quoting, so one whose quotes do not parse is read again with quotes as text. */
export const parseWithQuoteFallback = <Result>(
  file: DataFile,
  options: ReadOptions,
  createSink: RecordSinkFactory<Result>,
): Promise<Result> =>
  parseCsv(file, options, true, createSink).catch((error) => {
    if (!(error instanceof UnclosedQuoteError && error.delimiter === '\t')) throw error;
    return parseCsv(file, options, false, createSink);
  });

/** Reads text that is separated by commas, semicolons, tabs, bars or spaces. */
export const readCsv = (file: DataFile, options: ReadOptions): Promise<TableRows> =>
  parseWithQuoteFallback(file, options, (layout) => new TableBuilder(layout, options));

/** Reads delimited text with a header, as an object for each row. The keys are in lower case. */
export const readCsvObjects = (file: DataFile) =>
  parseWithQuoteFallback(file, createReadOptions({ header: true }), ({ names, placeOf }) => {
    const keys = names.map(normalizeColumnName);
    const rows: { where: string; value: unknown }[] = [];
    return {
      add: (cells, line) =>
        rows.push({ where: placeOf(line), value: Object.fromEntries(keys.map((key, i) => [key, cells[i].trim()])) }),
      finish: () => rows,
    };
  });
