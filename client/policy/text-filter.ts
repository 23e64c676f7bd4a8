import type { Fields, FieldValues } from '../../federation/fields.js';
import { isRecord, mapValues } from '../../shared/objects.js';

/** Gives each text as it may leave the site, or `null` if it may not. */
export type TextFilter = (texts: readonly string[]) => Promise<(string | null)[]>;

function mapStrings(value: unknown, transform: (text: string) => string): unknown {
  if (typeof value === 'string') return transform(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, transform));
  return isRecord(value) ? mapValues(value, (item) => mapStrings(item, transform)) : value;
}

/** A site's filter, for one task. A method may call it first, to score what will be sent. Whatever it has not is filtered here. */
export class TextEgressFilter {
  readonly #approved = new Set(['']);

  constructor(
    private readonly filter: TextFilter,
    private readonly warn: (message: string) => void,
  ) {}

  readonly redact: TextFilter = async (texts) => {
    const results = await this.filter(texts);
    for (const text of results) if (text !== null) this.#approved.add(text);
    const withheld = results.filter((text) => text === null).length;
    if (withheld > 0) this.warn(`${withheld} of ${texts.length} texts could not be anonymized, and were not sent.`);
    return results;
  };

  /** A text that is withheld goes as an empty one. */
  async filterReply(fields: Fields, values: FieldValues<Fields>): Promise<FieldValues<Fields>> {
    const mapTextFields = (transform: (text: string) => string) =>
      mapValues(values, (value, name) => (fields[name]?.kind === 'text' ? mapStrings(value, transform) : value));
    const replyTexts = new Set<string>();
    mapTextFields((text) => {
      replyTexts.add(text);
      return text;
    });
    const unfiltered = [...replyTexts].filter((text) => !this.#approved.has(text));
    const replacements = new Map(
      (unfiltered.length ? await this.redact(unfiltered) : []).map((text, i) => [unfiltered[i], text ?? '']),
    );
    return mapTextFields((text) => replacements.get(text) ?? text);
  }
}
