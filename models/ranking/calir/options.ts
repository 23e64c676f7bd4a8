import * as z from 'zod';
import { decoderKeys } from '../generative/options.js';
import { lossWeightSchema, sizeSchema } from '../option-ranges.js';

export const calirSchema = z.strictObject({
  name: z.literal('calir'),
  ...decoderKeys,
  beams: sizeSchema(1024).default(100),
  /** How many of the likeliest leaf categories a search is confined to. `all` searches the whole catalogue. */
  categories: z.union([sizeSchema(4096), z.literal('all')]).default(3),
  /**
   * One entry for each level of the category tree. If the catalogue has no categories, k-means makes this many branches
   * at that level.
   */
  branches: z.array(z.int().min(2).max(256)).min(1).max(8).default([8, 4, 4]),
  /**
   * The weights of the loss on the product's categories, and of the contrastive loss towards the categories of all
   * relevant products.
   */
  classify: lossWeightSchema.default(0.1),
  contrast: lossWeightSchema.default(0.1),
  /**
   * Whether each product's title is also a training query for it, so that products with no logged query can be found.
   */
  titles: z.boolean().default(true),
  /** The training steps of the RQ-VAE that makes the semantic IDs. */
  tokenizerSteps: sizeSchema(1e7).default(1000),
  /** Ablation: false takes a single start step, has no category losses, and searches the whole catalogue. */
  reasoning: z.boolean().default(true),
});

export type CalirOptions = z.output<typeof calirSchema>;
