import * as z from 'zod';
import { applyLrSchedule, type Job } from '../index.js';

const weight = z.number().min(0).max(1e6);

/** The options of FedMKT and FedCoLLM, which differ in the default weights of the two loss terms. */
export const mutualDistillationOptions = (gold: number, soft: number) =>
  z.strictObject({
    /** The weight of the cross-entropy on the pool's answers. */
    gold: weight.default(gold),
    /** The weight of the cross-entropy against the teacher's probabilities. */
    soft: weight.default(soft),
    /** How many of the teacher's probabilities are kept for each token. */
    topK: z.int().min(1).max(1024).default(128),
    /** Passes over the pool in each round. */
    epochs: z.int().min(1).max(1000).default(1),
    batchSize: z.int().min(1).max(4096).default(8),
    /** Replaces the job's learning rate while a model trains on the pool. */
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

/** The job's `train` settings, as they apply on the pool in `round`. */
export const poolTrainSettings = (
  { train, rounds }: Job,
  { lr = train.optimizer.lr }: MutualDistillationOptions,
  round: number,
): Job['train'] => applyLrSchedule({ train: { ...train, optimizer: { ...train.optimizer, lr } }, rounds }, round);
