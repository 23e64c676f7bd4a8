import type { Column } from '../rows.js';

/** Nothing stands for a missing value. */
export type Cell = number | boolean | string | undefined;

/** A copy with room for as much again. */
export function grown<A extends Float32Array | Int32Array>(array: A): A {
  const larger = new (array.constructor as new (length: number) => A)(2 * array.length + 16);
  larger.set(array);
  return larger;
}

/** The shortest way to write a float32, near enough. */
const spelled = (value: number) => (Number.isNaN(value) ? undefined : String(Number(value.toPrecision(7))));

/** A Map holds no more. Words after these are kept all the same, only not shared. */
const MAX_SHARED_WORDS = 2 ** 23;

/** The cells of one column, at four bytes each while they are numbers. A word that recurs is stored once. */
export class ColumnStore {
  numbers = 0;
  words = 0;
  #size = 0;
  #hasTruths = false;
  #values = new Float32Array(0);
  /** From 1 on, into `#spellings`. */
  #codes = new Int32Array(0);
  readonly #spellings: (string | undefined)[] = [undefined];
  readonly #codeOf = new Map<string, number>();

  constructor(readonly name: string) {}

  push(given: Cell): void {
    this.#hasTruths ||= typeof given === 'boolean';
    const cell = typeof given === 'boolean' ? Number(given) : given;
    const row = this.#size++;
    if (row === this.#values.length) this.#values = grown(this.#values);
    this.#values[row] = typeof cell === 'number' ? cell : Number.NaN;
    if (typeof cell === 'number') this.numbers++;
    if (typeof cell !== 'string') return;
    this.words++;
    while (row >= this.#codes.length) this.#codes = grown(this.#codes);
    let code = this.#codeOf.get(cell);
    if (code === undefined) {
      code = this.#spellings.push(cell) - 1;
      if (code < MAX_SHARED_WORDS) this.#codeOf.set(cell, code);
    }
    this.#codes[row] = code;
  }

  /** Each different word, in the order of their first rows. */
  get spellings(): readonly string[] {
    return this.#spellings.slice(1) as string[];
  }

  firstRowOf(word: string): number {
    return this.#codes.indexOf(this.#codeOf.get(word) as number);
  }

  /** Later cells do not change what this returns. */
  get column(): Column {
    const values = this.#values;
    const codes = this.#codes;
    const spellings = this.#spellings;
    const truths = this.#hasTruths ? ['false', 'true'] : [];
    return {
      name: this.name,
      numeric: this.words === 0,
      numberAt: (origin) => values[origin],
      textAt: (origin) => spellings[codes[origin] ?? 0] ?? truths[values[origin]] ?? spelled(values[origin]),
    };
  }
}
