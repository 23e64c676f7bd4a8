import * as z from 'zod';
import { decoderKeys } from '../generative/options.js';
import { lossWeightSchema, sizeSchema } from '../option-schemas.js';

export const calirSchema = z.strictObject({
  name: z.literal('calir'),
  ...decoderKeys,
  beams: sizeSchema(1024).default(100),
  /** How many of the likeliest categories a search may enter. `all` gives it the whole trie. */
  categories: z.union([sizeSchema(4096), z.literal('all')]).default(3),
  /** The levels of the category tree, each with the branches that k-means gives it if the catalogue has no categories. */
  branches: z.array(z.int().min(2).max(256)).min(1).max(8).default([8, 4, 4]),
  /** The weights of the loss on a product's categories, and of the pull to those of all a query's products. */
  classify: lossWeightSchema.default(0.1),
  contrast: lossWeightSchema.default(0.1),
  /** Whether each product's title is a query for it too. */
  titles: z.boolean().default(true),
  /** Of the autoencoder that makes the IDs. */
  tokenizerSteps: sizeSchema(1e7).default(1000),
  /** A control: false leaves one start step, no category losses and the whole trie. */
  reasoning: z.boolean().default(true),
});

export type CalirOptions = z.output<typeof calirSchema>;
