import * as z from 'zod';
import type { Job } from '../../federation/job.js';

const weight = z.number().min(0).max(1e6);

/** What both hosts take. They differ in their defaults for the loss. */
export const mutualDistillationOptions = (gold: number, soft: number) =>
  z.strictObject({
    /** The weights of the pool's answers, and of the teacher's probabilities on them. */
    gold: weight.default(gold),
    soft: weight.default(soft),
    /** How many of those probabilities are kept for each token. */
    topK: z.int().min(1).max(1024).default(128),
    /** Passes over the pool in each round. */
    epochs: z.int().min(1).max(1000).default(1),
    batchSize: z.int().min(1).max(4096).default(8),
    /** In place of the job's optimiser's, while any model learns from the pool. */
    lr: z.number().positive().max(1e6).optional(),
    toServer: z.boolean().default(true),
    toClients: z.boolean().default(true),
  });

export type MutualDistillationOptions = z.output<ReturnType<typeof mutualDistillationOptions>>;

export const distillationTrainingDefaults = () => ({
  batchSize: 8,
  clipNorm: 1,
  optimizer: { name: 'adamw', lr: 3e-4 },
});

/** The job's `train` settings, as they apply on the pool. */
export const poolTrainSettings = (
  { train }: Job,
  { lr = train.optimizer.lr }: MutualDistillationOptions,
): Job['train'] => ({
  ...train,
  optimizer: { ...train.optimizer, lr },
});
