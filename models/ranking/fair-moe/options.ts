import * as z from 'zod';
import { pretrainSchema } from '../../training/settings.js';
import { fromSchema, lossWeightSchema, sizeSchema } from '../option-schemas.js';

export const fairMoeSchema = z.strictObject({
  name: z.literal('fair-moe'),
  from: fromSchema,
  /** Of the frozen transformer, and how many of the latest items it reads. */
  layers: sizeSchema(64).default(2),
  width: sizeSchema(4096).default(64),
  heads: sizeSchema(64).default(4),
  history: sizeSchema(512).default(8),
  rank: sizeSchema(256).default(4),
  alpha: z.number().positive().max(1e6).default(8),
  /** False gives one plain adapter, in place of a common expert and one for each attribute. */
  experts: z.boolean().default(true),
  gates: z.enum(['learned', 'uniform']).default('learned'),
  /** Whether the adapters' first matrices train too. If so, the mean of the clients' adapters is no longer exact. */
  trainsA: z.boolean().default(false),
  twins: z.boolean().default(true),
  /** The weights of the contrastive loss between twins, and of their distance. */
  contrast: lossWeightSchema.default(0.1),
  align: lossWeightSchema.default(1),
  curriculum: z.enum(['rising', 'falling', 'none']).default('rising'),
  /** A control: false deletes every attribute from the prompt. */
  attributes: z.boolean().default(true),
  /** How the server makes the frozen transformer, unless `from` names one. */
  pretrain: pretrainSchema.optional(),
});

export type FairMoeOptions = z.output<typeof fairMoeSchema>;
