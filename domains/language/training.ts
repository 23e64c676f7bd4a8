import { shuffledBatches } from '../../datasets/batches.js';
import type { Score } from '../../datasets/metrics.js';
import type { TextExamples, TextRecord } from '../../datasets/text-records.js';
import type { Compute } from '../../kernels/engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import { type LanguageModelLoss, Trainer, type TrainingExample } from '../../models/language/trainer.js';
import { countBatches, type FitOptions, type FitResult, type WeightPenalty } from '../../models/training/learner.js';
import { mergeAccumulatedBatches } from '../../models/training/settings.js';
import { total } from '../../shared/math.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { tokenizeRecord } from './tokenization.js';

/** The mean negative log-likelihood of an update's tokens. */
export const nllLoss: LanguageModelLoss = ({ logProbs }, { share }) => ({
  loss: logProbs.sum({ axis: 1 }).mul(share).sum().neg(),
});

/** Training examples for `nllLoss`, in which every token of the answers counts equally. */
export function weightPerToken(sequences: readonly Sequence[]): TrainingExample[] {
  const columns = { share: 1 / total(sequences.map(({ answer }) => answer.length)) };
  return sequences.map((sequence) => ({ ...sequence, columns }));
}

/** How a kind of model learns from a batch of records. `trainBatch` takes one step, and returns the loss before it. */
interface BatchTrainer {
  readonly computeLoss: LanguageModelLoss;
  /** Whether LoRA's dropout applies. It cannot if the loss's gradient comes from scoring the batch first. */
  readonly usesDropout?: boolean;
  trainBatch(records: readonly TextRecord[], trainer: Trainer, loaded: LoadedModel): Promise<number>;
}

/** Makes a round of local training out of a step on one batch. */
export const createFitter =
  ({ computeLoss, usesDropout, trainBatch }: BatchTrainer) =>
  async (
    compute: Compute,
    model: LanguageModel,
    data: TextExamples,
    fitOptions: FitOptions & WeightPenalty,
  ): Promise<FitResult> => {
    const { weights, random } = fitOptions;
    // The trainer cuts a step into passes that fit in memory, and accumulates their gradients.
    const settings = mergeAccumulatedBatches(fitOptions.settings);
    const loaded = await LoadedModel.load(compute, model, weights);
    const dropoutRandom = usesDropout ? random.fork('dropout') : undefined;
    const trainer = await Trainer.create(loaded, { ...settings, ...fitOptions, computeLoss, dropoutRandom });
    const steps = countBatches(settings, data.size);
    let loss = 0;
    let doneSteps = 0;
    for (const rows of shuffledBatches(data.size, settings.batchSize, steps, random.fork('batches'))) {
      const records = rows.map((row) => data.records[row]);
      loss += await trainBatch(records, trainer, loaded);
      doneSteps++;
      compute.onProgress?.({ step: doneSteps, steps, loss: loss / doneSteps });
    }
    return {
      weights: await loaded.weights(),
      optimizerState: await trainer.optimizerState(),
      loss: loss / steps,
      steps,
    };
  };

export const fitTexts = createFitter({
  computeLoss: nllLoss,
  usesDropout: true,
  trainBatch: async (records, trainer, { model }) =>
    (await trainer.update(weightPerToken(records.flatMap((record) => tokenizeRecord(model, record))))).loss,
});

/** For each token of the answers: its negative log-likelihood, and whether it was the model's first choice. */
export async function scoreTexts(
  compute: Compute,
  model: LanguageModel,
  weights: Tensors,
  data: TextExamples,
): Promise<Score> {
  const loaded = await LoadedModel.load(compute, model, weights);
  const scored = await loaded.score(data.records.flatMap((record) => tokenizeRecord(model, record)));
  const meanPerToken = (f: (each: (typeof scored)[number]) => number) =>
    total(scored.map(f)) / total(scored.map(({ logProbs }) => logProbs.length));
  return { accuracy: meanPerToken(({ hits }) => hits), loss: meanPerToken(({ logProbs }) => -total(logProbs)) };
}
