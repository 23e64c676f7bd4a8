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
const stripMarkup = (value: unknown): string =>
  [value ?? []]
    .flat()
    .join(' ')
    .replace(/<!--.*?(-->|$)|<\/?[a-z][^<>]*>/gis, ' ')
    .replace(/&(#?\w+);/g, (_, name) => (Object.hasOwn(ENTITIES, name) ? ENTITIES[name] : ' '))
    .replace(/\s+/g, ' ')
    .trim();

export const plainTextSchema = z.unknown().transform(stripMarkup).prefault('');
