import type { Fields, FieldValues } from '../../federation/fields.js';
import { isRecord, mapValues } from '../../shared/objects.js';

/** Returns each text in the form in which it may be sent, or `null` if it must not be sent. */
export type TextFilter = (texts: readonly string[]) => Promise<(string | null)[]>;

function mapStrings(value: unknown, transform: (text: string) => string): unknown {
  if (typeof value === 'string') return transform(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, transform));
  return isRecord(value) ? mapValues(value, (item) => mapStrings(item, transform)) : value;
}

/**
 * Applies a site's text filter during one task. A method may call `redact` itself, to work with the text that will be
 * sent. `filterReply` then filters all the reply's text that did not come from `redact`.
 */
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

  /** Filters the reply's text fields. A withheld text becomes the empty string. */
  async filterReply(fields: Fields, values: FieldValues<Fields>): Promise<FieldValues<Fields>> {
    const mapTextFields = (transform: (text: string) => string) =>
      mapValues(values, (value, name) => (fields[name]?.kind === 'text' ? mapStrings(value, transform) : value));
    const replyTexts = new Set<string>();
    mapTextFields((text) => {
      replyTexts.add(text);
      return text;
    });
    const unfiltered = [...replyTexts].filter((text) => !this.#approved.has(text));
    const filtered = unfiltered.length ? await this.redact(unfiltered) : [];
    const replacements = new Map(filtered.map((text, i) => [unfiltered[i], text ?? '']));
    return mapTextFields((text) => replacements.get(text) ?? text);
  }
}
