import { DecodingMode, decodeHTML } from 'entities/decode';
import * as z from 'zod';

/** Turns a product's field, which may be null, a list or HTML, into one line of plain text. An entity needs its semicolon, so that `salt&notes` stays as it is. */
const stripHtml = (value: unknown): string =>
  decodeHTML(
    [value ?? []]
      .flat()
      .join(' ')
      .replace(/<!--.*?(-->|$)|<\/?[a-z][^<>]*>/gis, ' '),
    DecodingMode.Strict,
  )
    .replace(/\s+/g, ' ')
    .trim();

export const plainTextSchema = z.unknown().transform(stripHtml).prefault('');
