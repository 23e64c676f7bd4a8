import type { TableColumn } from './table-rows.js';

/** Nothing stands for a missing value. */
export type TableCell = number | boolean | string | undefined;

/** A copy with room for as much again. */
export function growArray<A extends Float32Array | Int32Array>(array: A): A {
  const larger = new (array.constructor as new (length: number) => A)(2 * array.length + 16);
  larger.set(array);
  return larger;
}

/** The shortest way to write a float32, near enough. */
const formatFloat32 = (value: number) => (Number.isNaN(value) ? undefined : String(Number(value.toPrecision(7))));

/** A Map holds no more. Words after these are kept all the same, only not shared. */
const MAX_INTERNED_STRINGS = 2 ** 23;

/** The cells of one column, at four bytes each while they are numbers. A word that recurs is stored once. */
export class ColumnStore {
  numbers = 0;
  words = 0;
  #size = 0;
  #hasBooleans = false;
  #values = new Float32Array(0);
  /** From 1 on, into `#dictionary`. */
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
    this.words++;
    while (row >= this.#codes.length) this.#codes = growArray(this.#codes);
    let code = this.#codeByString.get(cell);
    if (code === undefined) {
      code = this.#dictionary.push(cell) - 1;
      if (code < MAX_INTERNED_STRINGS) this.#codeByString.set(cell, code);
    }
    this.#codes[row] = code;
  }

  /** Each different word, in the order of their first rows. */
  get spellings(): readonly string[] {
    return this.#dictionary.slice(1) as string[];
  }

  findFirstRow(word: string): number {
    return this.#codes.indexOf(this.#codeByString.get(word) as number);
  }

  /** Later cells do not change what this returns. */
  get column(): TableColumn {
    const values = this.#values;
    const codes = this.#codes;
    const dictionary = this.#dictionary;
    const booleanNames = this.#hasBooleans ? ['false', 'true'] : [];
    return {
      name: this.name,
      numeric: this.words === 0,
      numberAt: (sourceRow) => values[sourceRow],
      textAt: (sourceRow) =>
        dictionary[codes[sourceRow] ?? 0] ?? booleanNames[values[sourceRow]] ?? formatFloat32(values[sourceRow]),
    };
  }
}
