import * as z from 'zod';
import { dropoutSchema, fromSchema, lossWeightSchema, sizeSchema } from '../option-ranges.js';

const fractionSchema = z.number().positive().max(1);

export const tMkrSchema = z.strictObject({
  name: z.literal('t-mkr'),
  from: fromSchema,
  width: z.int().min(2).max(2048).default(64),
  /** How many snapshots before a query are read. */
  window: sizeSchema(16).default(3),
  /** The fraction of the window's facts that the edge view keeps. */
  edges: fractionSchema.default(0.7),
  /** The fraction of the window's entities that the node view keeps. */
  nodes: fractionSchema.default(0.8),
  /** The weight of the loss that aligns the views. */
  align: lossWeightSchema.default(0.1),
  dropout: dropoutSchema.default(0.2),
  /** Adds a score from counts of earlier facts, which the paper does not have. Ablation: `only` uses no other score. */
  historyFeatures: z.union([z.boolean(), z.literal('only')]).optional(),
  /** How many entities a training step draws for its softmax. If the graph has no more than that, it takes them all. */
  negatives: sizeSchema(2 ** 24).optional(),
  /** Ablation: one view only. With `none` the model is DistMult, which reads no history. */
  views: z.enum(['both', 'edges', 'nodes', 'none']).default('both'),
  /** Ablation: `mean` averages the views in place of the gate. */
  merge: z.enum(['gate', 'mean']).default('gate'),
  /** Ablation: prune at random at the same rates, or not at all. */
  pruning: z.enum(['learned', 'random', 'none']).default('learned'),
});

export type TMkrOptions = z.output<typeof tMkrSchema>;

/** A copy of the history from which weak edges, or weak nodes, are pruned. */
export type GraphView = 'edges' | 'nodes';

export function listGraphViews({ views, historyFeatures }: TMkrOptions): GraphView[] {
  if (views === 'none' || historyFeatures === 'only') return [];
  return views === 'both' ? ['edges', 'nodes'] : [views];
}
