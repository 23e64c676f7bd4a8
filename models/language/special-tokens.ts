import { isRecord, mapValues, pickBy } from '../../shared/objects.js';

/** The content of a `tokenizer_config.json`. */
export type TokenizerSettings = Readonly<Record<string, unknown>>;

/** A token is given as its text, or as an object that has it. */
export const getTokenText = (token: unknown) => String(isRecord(token) ? token.content : (token ?? ''));

/** The texts of the tokens that have a name, such as `pad_token`. */
export function listSpecialTokens(settings: TokenizerSettings): Record<string, string> {
  const named = { ...settings, ...(isRecord(settings.extra_special_tokens) && settings.extra_special_tokens) };
  const isToken = (value: unknown, key: string) =>
    key.endsWith('_token') && (typeof value === 'string' || isRecord(value));
  return mapValues(pickBy(named, isToken), getTokenText);
}
