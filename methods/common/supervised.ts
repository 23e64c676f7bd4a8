import { type Score, scoreOutputs } from '../../datasets/metrics.js';
import type { Compute } from '../../kernels/engine.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Layer } from '../../models/layer.js';
import type { Tensors } from '../../shared/tensor.js';
import type { Classification, Client, Domain, Language, Setup } from '../contract.js';
import { mapExamples } from './steps.js';
import { checkRecords, fitTexts, scoreTexts } from './texts.js';
import { type Fitted, fitModel, type Start, type WeightPenalty } from './training.js';

// Supervised learning for a model of either kind. A run gives a model only data of its own kind.

/** One round of the job's `train` settings on a client's own data. */
export function learnLocally(
  { job }: Setup<unknown, Domain>,
  { compute, data, random, model }: Client<unknown, Domain>,
  from: Pick<Start, 'weights'> & Partial<Start> & WeightPenalty,
): Promise<Fitted> {
  const start = { settings: job.train, random, ...from };
  return model.kind === 'language'
    ? fitTexts(compute, model, data.train as Language['data'], start)
    : fitModel(compute, { ...start, model, data: data.train as Classification['data'] });
}

/** For a language model, both figures are for each token. */
export async function score(
  compute: Compute,
  model: Layer | LanguageModel,
  weights: Tensors,
  data: Domain['data'],
): Promise<Score> {
  if (!('forward' in model)) return scoreTexts(compute, model, weights, data as Language['data']);
  const examples = data as Classification['data'];
  return scoreOutputs(await mapExamples(compute, weights, examples, (x, pass) => model.forward(x, pass)), examples);
}

export function checkSupervised(data: Domain['data'], model: Domain['model']): void {
  if (model.kind === 'language') checkRecords(model, data as Language['data'], ['answer']);
}
