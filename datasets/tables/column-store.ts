import type { TableColumn } from './table-types.js';

/** A parsed cell. Undefined is a missing value. */
export type TableCell = number | boolean | string | undefined;

/** A copy with about twice the capacity. */
export function growArray<A extends Float32Array | Int32Array>(array: A): A {
  const larger = new (array.constructor as new (length: number) => A)(2 * array.length + 16);
  larger.set(array);
  return larger;
}

/** The shortest way to write a float32, near enough. */
const formatFloat32 = (value: number) => (Number.isNaN(value) ? undefined : String(Number(value.toPrecision(7))));

/** A Map cannot hold many more. Later strings are still stored, but not deduplicated. */
const MAX_INTERNED_STRINGS = 2 ** 23;

/** The cells of one column, at four bytes each while they are numbers. Strings are dictionary-encoded. */
export class ColumnStore {
  /** The number of cells that are numbers, and of those that are strings. */
  numbers = 0;
  strings = 0;
  #size = 0;
  #hasBooleans = false;
  #values = new Float32Array(0);
  /** Each row's index in `#dictionary`, or 0 if its cell is not a string. */
  #codes = new Int32Array(0);
  readonly #dictionary: (string | undefined)[] = [undefined];
  readonly #codeByString = new Map<string, number>();

  constructor(readonly name: string) {}

  push(raw: TableCell): void {
    this.#hasBooleans ||= typeof raw === 'boolean';
    const cell = typeof raw === 'boolean' ? Number(raw) : raw;
    const row = this.#size++;
    if (row === this.#values.length) this.#values = growArray(this.#values);
    this.#values[row] = typeof cell === 'number' ? cell : Number.NaN;
    if (typeof cell === 'number') this.numbers++;
    if (typeof cell !== 'string') return;
    this.strings++;
    while (row >= this.#codes.length) this.#codes = growArray(this.#codes);
    let code = this.#codeByString.get(cell);
    if (code === undefined) {
      code = this.#dictionary.push(cell) - 1;
      if (code < MAX_INTERNED_STRINGS) this.#codeByString.set(cell, code);
    }
    this.#codes[row] = code;
  }

  /** In the order in which they first appear. */
  get distinctStrings(): readonly string[] {
    return this.#dictionary.slice(1) as string[];
  }

  findFirstRow(word: string): number {
    return this.#codes.indexOf(this.#codeByString.get(word) as number);
  }

  /** A snapshot of the column. Later cells do not change it. */
  get column(): TableColumn {
    const values = this.#values;
    const codes = this.#codes;
    const dictionary = this.#dictionary;
    const booleanNames = this.#hasBooleans ? ['false', 'true'] : [];
    return {
      name: this.name,
      size: this.#size,
      numeric: this.strings === 0,
      numberAt: (sourceRow) => values[sourceRow],
      textAt: (sourceRow) =>
        dictionary[codes[sourceRow] ?? 0] ?? booleanNames[values[sourceRow]] ?? formatFloat32(values[sourceRow]),
    };
  }
}
