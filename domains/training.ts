import { type Score, scoreOutputs } from '../datasets/metrics.js';
import type { TextExamples } from '../datasets/text-records.js';
import type { Classification, Client, Domain, Language, Ranking, Setup } from '../federation/contract.js';
import type { Compute } from '../kernels/engine.js';
import type { LanguageModel } from '../models/language/model.js';
import type { Layer } from '../models/nn/layer.js';
import { enterStage } from '../models/ranking/stages.js';
import { sampleRowIndices } from '../models/training/fit.js';
import type { FitOptions, FitResult, WeightPenalty } from '../models/training/learner.js';
import { mapExamples } from '../models/training/map-batches.js';
import { warmStartSettings } from '../models/training/settings.js';
import { inputError } from '../shared/errors.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { fitClassifierOnData } from './classification/training.js';
import { checkPreferences, fitPreferences, scorePreferences } from './language/preferences.js';
import { checkRecords } from './language/tokenization.js';
import { fitTexts, scoreTexts } from './language/training.js';

// Supervised learning for a model of any kind. A run gives a model only data of its own kind.

const isRewardModel = ({ decoder }: LanguageModel) => decoder.architecture.rewards;

const selectFitter = (model: LanguageModel) => (isRewardModel(model) ? fitPreferences : fitTexts);

/** One round of the job's `train` settings on a client's own data. */
export async function fitLocal(
  { job }: Setup<unknown, Domain>,
  { compute, data, random, model, round }: Client<unknown, Domain>,
  overrides: Pick<FitOptions, 'weights'> & Partial<FitOptions> & WeightPenalty,
): Promise<FitResult> {
  const fitOptions = { settings: job.train, random, ...overrides };
  if (model.kind === 'ranking') {
    const stage = enterStage(model, round, overrides);
    const elapsed = (round - 1) / job.rounds;
    const result = await model.fit(compute, data.train as Ranking['data'], { ...fitOptions, ...stage, elapsed });
    return { ...result, pinned: stage.pinned };
  }
  return model.kind === 'language'
    ? selectFitter(model)(compute, model, data.train as Language['data'], fitOptions)
    : fitClassifierOnData(compute, { ...fitOptions, model, data: data.train as Classification['data'] });
}

/** Those steps, on the answers. */
export async function fitWarmStart(
  {
    compute,
    model,
    data,
    ...fitOptions
  }: { compute: Compute; model: LanguageModel; data: TextExamples } & Pick<FitOptions, 'weights' | 'random'>,
  warmStart: Parameters<typeof warmStartSettings>[0],
): Promise<Tensors> {
  const settings = warmStartSettings(warmStart);
  return (await selectFitter(model)(compute, model, data, { ...fitOptions, settings })).weights;
}

/** For a language model, both figures are for each token, and for a reward model for each pair. */
export async function score(
  compute: Compute,
  model: Layer | Domain['model'],
  weights: Tensors,
  data: Domain['data'],
): Promise<Score> {
  if ('rank' in model) throw inputError('A ranking model has no one accuracy or loss. Use sharedEvaluation.');
  if (!('forward' in model))
    return (isRewardModel(model) ? scorePreferences : scoreTexts)(compute, model, weights, data as Language['data']);
  const examples = data as Classification['data'];
  return scoreOutputs(await mapExamples(compute, weights, examples, (x, pass) => model.forward(x, pass)), examples);
}

/** `count` rows, drawn with replacement. */
export function sampleExamples(
  data: (Classification | Language)['data'],
  count: number,
  random: SeededRandom,
): Domain['data'] {
  const rows = sampleRowIndices(data.size, count, random);
  if ('records' in data) return { size: count, records: rows.map((row) => data.records[row]) };
  const labels = Int32Array.from(rows, (row) => data.labels[row]);
  return { shape: data.shape, size: count, labels, write: (row, ...into) => data.write(rows[row], ...into) };
}

export function checkSupervisedData(data: Domain['data'], model: Domain['model']): void {
  if (model.kind === 'ranking') model.check(data as Ranking['data']);
  if (model.kind !== 'language') return;
  if (isRewardModel(model)) checkPreferences(model, data as Language['data']);
  else checkRecords(model, data as Language['data'], ['answer']);
}
