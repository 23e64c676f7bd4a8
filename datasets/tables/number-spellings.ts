/** No column of categories has more values. */
const MAX_TRACKED_NUMBERS = 2 ** 16;

/**
 * A category that is a number is kept as that number, so that `1` at one site is `1.0` at another. This notices when that
 * merges two spellings within a column, which may be different codes.
 */
export class NumberSpellings {
  readonly #firstSpellings = new Map<number, string>();
  #merged: [string, string] | undefined;

  add(value: number, spelling: string): void {
    const first = this.#firstSpellings.get(value);
    if (first === undefined) {
      if (this.#firstSpellings.size < MAX_TRACKED_NUMBERS) this.#firstSpellings.set(value, spelling);
    } else if (first !== spelling) this.#merged ??= [first, spelling];
  }

  listWarnings(source: string, column: string): string[] {
    if (!this.#merged) return [];
    const [first, second] = this.#merged;
    return [
      `${source}, column "${column}": "${first}" and "${second}" are the same number, and so one category. If they are different codes, put a letter before each code, at every site.`,
    ];
  }
}
