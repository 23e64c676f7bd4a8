import * as z from 'zod';
import { pretrainSchema } from '../../training/settings.js';
import { fromSchema, lossWeightSchema, sizeSchema } from '../option-ranges.js';

export const fairMoeSchema = z.strictObject({
  name: z.literal('fair-moe'),
  from: fromSchema,
  /** The size of the frozen transformer. */
  layers: sizeSchema(64).default(2),
  width: sizeSchema(4096).default(64),
  heads: sizeSchema(64).default(4),
  /** How many of the latest items a prompt has. */
  history: sizeSchema(512).default(8),
  /** The rank and the alpha of each LoRA expert. */
  rank: sizeSchema(256).default(4),
  alpha: z.number().positive().max(1e6).default(8),
  /** False gives one plain adapter, in place of a common expert and one for each attribute. */
  experts: z.boolean().default(true),
  gates: z.enum(['learned', 'uniform']).default('learned'),
  /**
   * Whether LoRA's A matrices train too. If so, the mean of the clients' A and B no longer gives the mean of their
   * products.
   */
  trainsA: z.boolean().default(false),
  /** Whether each prompt is paired with a counterfactual twin, which states other values of the same attributes. */
  twins: z.boolean().default(true),
  /** The weights of the contrastive loss between twins, and of their cosine distance. */
  contrast: lossWeightSchema.default(0.1),
  align: lossWeightSchema.default(1),
  /** How the number of attributes that a prompt may state changes over the run. */
  curriculum: z.enum(['rising', 'falling', 'none']).default('rising'),
  /** Ablation: false deletes every attribute from the prompt. */
  attributes: z.boolean().default(true),
  /** How the server makes the frozen transformer, unless `from` names one. */
  pretrain: pretrainSchema.optional(),
});

export type FairMoeOptions = z.output<typeof fairMoeSchema>;
