import * as z from 'zod';
import { generatorSchema } from '../../datasets/synthetic/generators.js';
import { namedChoice } from '../../shared/settings.js';
import { optimizerSchema } from './optimizers.js';

const count = z.int().positive();

/** Where records come from: a file or folder, or a built-in generator. */
export const sourceKeys = {
  path: z.string().min(1).optional(),
  generate: namedChoice(generatorSchema, 'cipher').unwrap().optional(),
};

const supervisedKeys = { steps: count, batchSize: count.default(64), lr: z.number().positive().max(1e6).default(1e-3) };

/**
 * A model's `pretrain` key: training that the server does once, before the run, to make a checkpoint. It has a seed of its
 * own so that runs can share the checkpoint.
 */
export const pretrainSchema = z.strictObject({ ...sourceKeys, ...supervisedKeys, seed: z.int().default(1) });

export type PretrainOptions = z.output<typeof pretrainSchema>;

/** A job's `train` keys. */
export const trainSchema = z.strictObject({
  epochs: count.default(1),
  /** A fixed number of batches, in place of `epochs`. */
  steps: count.optional(),
  batchSize: count.default(64),
  optimizer: namedChoice(optimizerSchema, 'sgd'),
  clipNorm: z.number().positive().max(1e30).optional(),
  /** Supervised steps before reinforcement learning. */
  warmStart: z.strictObject(supervisedKeys).optional(),
  /** A classifier's loss, in place of the usual one for its labels. The loss checks the rest of these keys itself. */
  loss: z
    .preprocess((value) => (typeof value === 'string' ? { name: value } : value), z.looseObject({ name: z.string() }))
    .optional(),
});

export type TrainSettings = z.output<typeof trainSchema>;

/** So many steps of Adam, whatever the job's `train` settings are. */
export const warmStartSettings = ({ steps, batchSize, lr }: { steps: number; batchSize: number; lr: number }) => ({
  epochs: 1,
  steps,
  batchSize,
  clipNorm: 1,
  optimizer: optimizerSchema.parse({ name: 'adam', lr }),
});
