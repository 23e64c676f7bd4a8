import type { Fields, Values } from '../shared/fields.js';
import { isRecord, mapValues } from '../shared/records.js';

/** Gives each text as it may leave the site, or `null` if it may not. */
export type TextFilter = (texts: readonly string[]) => Promise<(string | null)[]>;

function withTexts(value: unknown, f: (text: string) => string): unknown {
  if (typeof value === 'string') return f(value);
  if (Array.isArray(value)) return value.map((each) => withTexts(each, f));
  return isRecord(value) ? mapValues(value, (each) => withTexts(each, f)) : value;
}

/** A site's filter, for one task. A method may call it first, to score what will be sent. Whatever it has not is filtered here. */
export class Outgoing {
  readonly #passed = new Set(['']);

  constructor(
    private readonly filter: TextFilter,
    private readonly warn: (message: string) => void,
  ) {}

  readonly redact: TextFilter = async (texts) => {
    const results = await this.filter(texts);
    for (const text of results) if (text !== null) this.#passed.add(text);
    const withheld = results.filter((text) => text === null).length;
    if (withheld > 0) this.warn(`${withheld} of ${texts.length} texts could not be anonymized, and were not sent.`);
    return results;
  };

  /** A text that is withheld goes as an empty one. */
  async reply(fields: Fields, values: Values<Fields>): Promise<Values<Fields>> {
    const through = (f: (text: string) => string) =>
      mapValues(values, (value, name) => (fields[name]?.kind === 'text' ? withTexts(value, f) : value));
    const found = new Set<string>();
    through((text) => {
      found.add(text);
      return text;
    });
    const fresh = [...found].filter((text) => !this.#passed.has(text));
    const sent = new Map((fresh.length ? await this.redact(fresh) : []).map((text, i) => [fresh[i], text ?? '']));
    return through((text) => sent.get(text) ?? text);
  }
}
