import type { Score } from '../datasets/metrics.js';
import type { Client, Domain, Setup } from '../federation/contract.js';
import type { Compute } from '../kernels/engine.js';
import type { Layer } from '../models/nn/layer.js';
import type { FitOptions, FitResult, WeightPenalty } from '../models/training/learner.js';
import { applyLrSchedule } from '../models/training/settings.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { getModelAdapter } from './index.js';

// Supervised learning for a model of any kind.

/** Trains for one round on a client's own data, with the job's `train` settings. */
export function fitLocal(
  setup: Setup<unknown, Domain>,
  { compute, data, random, model, round }: Client<unknown, Domain>,
  overrides: Pick<FitOptions, 'weights'> & Partial<FitOptions> & WeightPenalty,
): Promise<FitResult> {
  const settings = applyLrSchedule({ ...setup.job, train: overrides.settings ?? setup.job.train }, round);
  const options = { random, ...overrides, settings };
  return getModelAdapter(model).fit(compute, model, data.train, options, { setup, round });
}

/** The weights from which a model of any kind starts: its checkpoint's, or else those that the job's seed gives. */
export const getStartingWeights = async (job: Setup['job'], model: Domain['model']): Promise<Tensors> =>
  getModelAdapter(model).initialWeights(job, model);

/** For a language model, accuracy and loss are per token, and for a reward model per pair. A ranking model has neither. */
export const score = (
  compute: Compute,
  model: Layer | Domain['model'],
  weights: Tensors,
  data: Domain['data'],
): Promise<Score> => getModelAdapter(model).score(compute, model as Domain['model'], weights, data);

/** Throws unless `fitLocal` and the evaluation can use this data. It suits a method's `checkData`. */
export const checkSupervisedData = (data: Domain['data'], model: Domain['model']): void =>
  getModelAdapter(model).checkData(data, model);

/**
 * Gives a function that draws examples with replacement, on which `score` measures a success rate. Nothing for a regression
 * or a ranking, which have none.
 */
export function createTrialSampler({ model, schema }: Setup<unknown, Domain>) {
  const { hasAccuracy, sampleExamples } = getModelAdapter(model);
  return hasAccuracy(schema) ? sampleExamples : undefined;
}
