import * as z from 'zod';
import { dropoutSchema, fromSchema, lossWeightSchema, sizeSchema } from '../option-schemas.js';

const fractionSchema = z.number().positive().max(1);

export const tMkrSchema = z.strictObject({
  name: z.literal('t-mkr'),
  from: fromSchema,
  width: z.int().min(2).max(2048).default(64),
  /** How many snapshots before a query are read. */
  window: sizeSchema(16).default(3),
  /** The shares of the window's facts, and of its entities, that the two views keep. */
  edges: fractionSchema.default(0.7),
  nodes: fractionSchema.default(0.8),
  /** The weight of the loss that aligns the views. */
  align: lossWeightSchema.default(0.1),
  dropout: dropoutSchema.default(0.2),
  /** Controls. With no `views` it is DistMult, which reads no history. */
  views: z.enum(['both', 'edges', 'nodes', 'none']).default('both'),
  merge: z.enum(['gate', 'mean']).default('gate'),
  pruning: z.enum(['learned', 'random', 'none']).default('learned'),
});

export type TMkrOptions = z.output<typeof tMkrSchema>;

export type GraphView = 'edges' | 'nodes';

export const listGraphViews = ({ views }: TMkrOptions): GraphView[] =>
  views === 'both' ? ['edges', 'nodes'] : views === 'none' ? [] : [views];
