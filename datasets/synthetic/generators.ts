import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { chainsSchema, generateChains } from './arithmetic-chains.js';
import { authorPostsSchema, generateAuthorPosts } from './author-posts.js';
import { cipherSchema, generateCipher } from './cipher.js';
import { documentQaSchema, generateDocumentQa } from './document-qa.js';
import { generatePaperSearch, paperSearchSchema } from './paper-search.js';
import { generateProductSearch, productSearchSchema } from './product-search.js';
import { generateTemporalFacts, temporalFactsSchema } from './temporal-facts.js';
import { generateUserClicks, userClicksSchema } from './user-clicks.js';

export const generatorSchema = z.discriminatedUnion('name', [
  cipherSchema,
  chainsSchema,
  userClicksSchema,
  paperSearchSchema,
  temporalFactsSchema,
  productSearchSchema,
  authorPostsSchema,
  documentQaSchema,
]);

export type GeneratorOptions = z.output<typeof generatorSchema>;

export function generateTexts(options: GeneratorOptions, random: SeededRandom) {
  if (options.name === 'cipher') return generateCipher(options, random);
  if (options.name === 'chains') return generateChains(options, random);
  throw inputError(`generate: "${options.name}" is for a ranking model. A language model takes cipher or chains.`);
}

export function generateRankingDataset(options: GeneratorOptions, random: SeededRandom) {
  if (options.name === 'tastes') return generateUserClicks(options, random);
  if (options.name === 'library') return generatePaperSearch(options, random);
  if (options.name === 'events') return generateTemporalFacts(options, random);
  if (options.name === 'shop') return generateProductSearch(options, random);
  if (options.name === 'authors') return generateAuthorPosts(options, random);
  if (options.name === 'reports') return generateDocumentQa(options, random);
  throw inputError(
    `generate: "${options.name}" is for a language model. This one takes tastes, library, events, shop, authors or reports.`,
  );
}
