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

/** Turns a product's field, which may be null, a list or HTML, into one line of plain text. */
const stripHtml = (value: unknown): string =>
  [value ?? []]
    .flat()
    .join(' ')
    .replace(/<!--.*?(-->|$)|<\/?[a-z][^<>]*>/gis, ' ')
    .replace(/&(#?\w+);/g, (_, name) => (Object.hasOwn(ENTITIES, name) ? ENTITIES[name] : ' '))
    .replace(/\s+/g, ' ')
    .trim();

export const plainTextSchema = z.unknown().transform(stripHtml).prefault('');
