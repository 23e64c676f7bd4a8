import * as z from 'zod';
import { augmentSchema } from '../../datasets/images/augment-options.js';
import { generatorSchema } from '../../datasets/synthetic/generators.js';
import { namedChoice } from '../../shared/settings.js';
import { earlyStoppingSchema } from './early-stopping.js';
import { freezeSchema } from './freeze.js';
import { computeLrFactor, lrScheduleSchema } from './lr-schedule.js';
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

const classWeightsSchema = z.union([z.literal('balanced'), z.record(z.string(), z.number().min(0).max(1e6))], {
  error: 'it must be "balanced", or a weight from 0 to 1000000 for each label, such as { fraud: 20 }.',
});

/** A job's `train` keys. */
export const trainSchema = z.strictObject({
  epochs: count.default(1),
  /** A fixed number of optimiser steps, in place of `epochs`. */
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
  augment: augmentSchema.optional(),
  freeze: freezeSchema.optional(),
  lrSchedule: lrScheduleSchema.optional(),
  /** The number of batches whose gradients make one optimiser step. */
  gradientAccumulation: count.max(2 ** 16).optional(),
  /** A label that is not listed has a weight of 1. */
  classWeights: classWeightsSchema.optional(),
  labelSmoothing: z.number().min(0).lt(1).optional(),
  focalGamma: z.number().min(0).max(100).optional(),
  earlyStopping: earlyStoppingSchema.optional(),
});

export type TrainSettings = z.output<typeof trainSchema>;

/** The first key, if there is one, with which these settings change a classifier's cross-entropy. */
export const findLossControlKey = (train: TrainSettings) =>
  (['classWeights', 'labelSmoothing', 'focalGamma'] as const).find((key) => train[key]);

/**
 * The settings with which `round` trains: `optimizer.lr` is the rate that the schedule gives it. What is left of the
 * schedule is constant, so applying this twice changes nothing.
 */
export function applyLrSchedule(
  { train, rounds }: { train: TrainSettings; rounds: number },
  round: number,
): TrainSettings {
  if (!train.lrSchedule) return train;
  const lr = train.optimizer.lr * computeLrFactor(train.lrSchedule, round, rounds);
  return { ...train, optimizer: { ...train.optimizer, lr }, lrSchedule: { name: 'constant', warmupRounds: 0 } };
}

/** The same training, with each optimiser step's examples as one batch. It is for a loop that splits batches itself. */
export const mergeAccumulatedBatches = ({ gradientAccumulation = 1, ...settings }: TrainSettings): TrainSettings => ({
  ...settings,
  batchSize: settings.batchSize * gradientAccumulation,
});

/** So many steps of Adam, whatever the job's `train` settings are. */
export const warmStartSettings = ({ steps, batchSize, lr }: { steps: number; batchSize: number; lr: number }) => ({
  epochs: 1,
  steps,
  batchSize,
  clipNorm: 1,
  optimizer: optimizerSchema.parse({ name: 'adam', lr }),
});
