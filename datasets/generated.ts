import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import type { SeededRandom } from '../shared/random.js';
import { chainsSchema, generateChains } from './chains.js';
import { cipherSchema, generateCipher } from './cipher.js';
import { authorsSchema, generateAuthors } from './ranking/authors.js';
import { eventsSchema, generateEvents } from './ranking/events.js';
import { generateLibrary, librarySchema } from './ranking/library.js';
import { generateReports, reportsSchema } from './ranking/reports.js';
import { generateShop, shopSchema } from './ranking/shop.js';
import { generateTastes, tastesSchema } from './ranking/tastes.js';

export const generatedSchema = z.discriminatedUnion('name', [
  cipherSchema,
  chainsSchema,
  tastesSchema,
  librarySchema,
  eventsSchema,
  shopSchema,
  authorsSchema,
  reportsSchema,
]);

export type Generated = z.output<typeof generatedSchema>;

export function generateTexts(options: Generated, random: SeededRandom) {
  if (options.name === 'cipher') return generateCipher(options, random);
  if (options.name === 'chains') return generateChains(options, random);
  throw inputError(`generate: "${options.name}" is for a ranking model. A language model takes cipher or chains.`);
}

export function generateHoldings(options: Generated, random: SeededRandom) {
  if (options.name === 'tastes') return generateTastes(options, random);
  if (options.name === 'library') return generateLibrary(options, random);
  if (options.name === 'events') return generateEvents(options, random);
  if (options.name === 'shop') return generateShop(options, random);
  if (options.name === 'authors') return generateAuthors(options, random);
  if (options.name === 'reports') return generateReports(options, random);
  throw inputError(
    `generate: "${options.name}" is for a language model. This one takes tastes, library, events, shop, authors or reports.`,
  );
}
