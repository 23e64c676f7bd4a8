import { type Score, scoreOutputs } from '../../datasets/metrics.js';
import type { TextExamples } from '../../datasets/texts.js';
import type { Compute } from '../../kernels/engine.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Layer } from '../../models/layer.js';
import { optimizerSchema } from '../../models/optimizers.js';
import { inputError } from '../../shared/errors.js';
import type { SeededRandom } from '../../shared/random.js';
import type { Tensors } from '../../shared/tensor.js';
import type { Classification, Client, Domain, Language, Ranking, Setup } from '../contract.js';
import { enterStage } from '../ranking/stages.js';
import { checkPreferences, fitPreferences, scorePreferences } from './preferences.js';
import { drawRows, mapExamples } from './steps.js';
import { checkRecords, fitTexts, scoreTexts } from './texts.js';
import { type Fitted, fitModel, type Start, type WeightPenalty } from './training.js';

// Supervised learning for a model of any kind. A run gives a model only data of its own kind.

const isReward = ({ decoder }: LanguageModel) => decoder.architecture.rewards;

const fitterOf = (model: LanguageModel) => (isReward(model) ? fitPreferences : fitTexts);

/** One round of the job's `train` settings on a client's own data. */
export async function learnLocally(
  { job }: Setup<unknown, Domain>,
  { compute, data, random, model, round }: Client<unknown, Domain>,
  from: Pick<Start, 'weights'> & Partial<Start> & WeightPenalty,
): Promise<Fitted> {
  const start = { settings: job.train, random, ...from };
  if (model.kind === 'ranking') {
    const entered = enterStage(model, round, from);
    const elapsed = (round - 1) / job.rounds;
    const fitted = await model.fit(compute, data.train as Ranking['data'], { ...start, ...entered, elapsed });
    return { ...fitted, pinned: entered.pinned };
  }
  return model.kind === 'language'
    ? fitterOf(model)(compute, model, data.train as Language['data'], start)
    : fitModel(compute, { ...start, model, data: data.train as Classification['data'] });
}

/** So many steps of Adam, whatever the job's `train` settings are. */
export const warmUpSettings = ({ steps, batchSize, lr }: { steps: number; batchSize: number; lr: number }) => ({
  epochs: 1,
  steps,
  batchSize,
  clipNorm: 1,
  optimizer: optimizerSchema.parse({ name: 'adam', lr }),
});

/** Those steps, on the answers. */
export async function warmUp(
  {
    compute,
    model,
    data,
    ...start
  }: { compute: Compute; model: LanguageModel; data: TextExamples } & Pick<Start, 'weights' | 'random'>,
  recipe: Parameters<typeof warmUpSettings>[0],
): Promise<Tensors> {
  const settings = warmUpSettings(recipe);
  return (await fitterOf(model)(compute, model, data, { ...start, settings })).weights;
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
    return (isReward(model) ? scorePreferences : scoreTexts)(compute, model, weights, data as Language['data']);
  const examples = data as Classification['data'];
  return scoreOutputs(await mapExamples(compute, weights, examples, (x, pass) => model.forward(x, pass)), examples);
}

/** `count` rows, drawn with replacement. */
export function someOf(data: (Classification | Language)['data'], count: number, random: SeededRandom): Domain['data'] {
  const rows = drawRows(data.size, count, random);
  if ('records' in data) return { size: count, records: rows.map((row) => data.records[row]) };
  const labels = Int32Array.from(rows, (row) => data.labels[row]);
  return { shape: data.shape, size: count, labels, write: (row, ...into) => data.write(rows[row], ...into) };
}

export function checkSupervised(data: Domain['data'], model: Domain['model']): void {
  if (model.kind === 'ranking') model.check(data as Ranking['data']);
  if (model.kind !== 'language') return;
  if (isReward(model)) checkPreferences(model, data as Language['data']);
  else checkRecords(model, data as Language['data'], ['answer']);
}
