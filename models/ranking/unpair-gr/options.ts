import * as z from 'zod';
import { viewSchema } from '../../../datasets/ranking/catalogue.js';
import { recommenderKeys } from '../generative/options.js';
import { lossWeightSchema, sizeSchema } from '../option-schemas.js';

export const unpairGrSchema = z.strictObject({
  name: z.literal('unpair-gr'),
  ...recommenderKeys,
  /** The two views, each with its number of features or `text`. By default those of the catalogue. */
  views: z.record(z.string(), viewSchema).optional(),
  tokenizer: z
    .strictObject({
      width: sizeSchema(4096).default(64),
      layers: z.int().min(0).max(16).default(1),
      /** The weights of the losses: on items with one view, between two views, between their codes, and on the use of codes. */
      single: lossWeightSchema.default(0.5),
      align: lossWeightSchema.default(0.1),
      consistency: lossWeightSchema.default(0.1),
      usage: lossWeightSchema.default(0.02),
      fusion: z.enum(['reliability', 'mean']).default('reliability'),
    })
    .prefault({}),
  /** Controls: a tokenizer that learns from paired items only and takes zeros for a missing view, and IDs that need none. */
  ids: z.enum(['learned', 'paired', 'random', 'atomic']).default('learned'),
});

export type UnpairGrOptions = z.output<typeof unpairGrSchema>;

export const needsTokenizer = ({ ids }: UnpairGrOptions) => ids === 'learned' || ids === 'paired';
