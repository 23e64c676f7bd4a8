import * as z from 'zod';

const ENTITIES: Record<string, string> = {
  amp: '&',
  lt: '<',
  gt: '>',
  quot: '"',
  apos: "'",
  '#39': "'",
  rdquo: '"',
  ldquo: '"',
};

/** A shop's field, which may be empty, a list, or HTML, as one line of text. */
const plainText = (value: unknown): string =>
  [value ?? []]
    .flat()
    .join(' ')
    .replace(/<!--.*?(-->|$)|<\/?[a-z][^<>]*>/gis, ' ')
    .replace(/&(#?\w+);/g, (_, name) => (Object.hasOwn(ENTITIES, name) ? ENTITIES[name] : ' '))
    .replace(/\s+/g, ' ')
    .trim();

export const textSchema = z.unknown().transform(plainText).prefault('');
