import * as z from 'zod';
import { viewSchema } from '../../../datasets/ranking/catalogue.js';
import { recommenderKeys } from '../generative/options.js';
import { lossWeightSchema, sizeSchema } from '../option-ranges.js';

export const unpairGrSchema = z.strictObject({
  name: z.literal('unpair-gr'),
  ...recommenderKeys,
  /** An item's two views (modalities), each with its number of features, or `text`. The default is the catalogue's. */
  views: z.record(z.string(), viewSchema).optional(),
  tokenizer: z
    .strictObject({
      width: sizeSchema(4096).default(64),
      layers: z.int().min(0).max(16).default(1),
      /** The weight of the reconstruction loss on items that have only one view. */
      single: lossWeightSchema.default(0.5),
      /** The weight of the squared distance between an item's two view vectors. */
      align: lossWeightSchema.default(0.1),
      /** The weight of the divergence between the fused vector's soft codes and each view's. */
      consistency: lossWeightSchema.default(0.1),
      /** The weight of the loss that spreads items over all codes. */
      usage: lossWeightSchema.default(0.02),
      /** Ablation: `mean` weights both views equally. */
      fusion: z.enum(['reliability', 'mean']).default('reliability'),
    })
    .prefault({}),
  /**
   * Ablations. `paired` trains the tokenizer only on items with both views, and uses zeros for a missing one. `random`
   * and `atomic` IDs need no tokenizer.
   */
  ids: z.enum(['learned', 'paired', 'random', 'atomic']).default('learned'),
});

export type UnpairGrOptions = z.output<typeof unpairGrSchema>;

export const needsTokenizer = ({ ids }: UnpairGrOptions) => ids === 'learned' || ids === 'paired';
