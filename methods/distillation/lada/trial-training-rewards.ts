import {
  type LanguageModelLoss,
  LoadedModel,
  type Sequence,
  Trainer,
  type TrainingExample,
} from '../../../models/index.js';
import { type Job, mean } from '../../index.js';
import type { Party } from '../sample-selector.js';
import { sigmoid } from './contrastive-loss.js';
import type { LadaOptions } from './options.js';

/** What a trial trains on. `buildExamples` is called for each step, with the copy as it then stands. */
export interface TrialLoss<Batch> {
  readonly computeLoss: LanguageModelLoss;
  buildExamples(batch: Batch, copy: LoadedModel): Promise<TrainingExample[]>;
}

/** A student's score on its probe before any trial, and after each. */
export interface TrialScores {
  readonly before: number;
  readonly after: readonly number[];
}

/**
 * Step 5: tries each batch on a copy of the student, and scores the copy on the probe.
 *
 * Every trial starts from the same weights, because along the real training a batch's effect is lost in the optimiser's
 * own drift. The score is the mean probability of the probe's tokens. Its loss would not do: a model that is too sure
 * of itself improves that most on samples that merely confuse it.
 */
export async function runTrials<Batch>(
  { loaded, compute }: Pick<Party, 'loaded' | 'compute'>,
  settings: Job['train'] & { steps: number },
  { computeLoss, buildExamples }: TrialLoss<Batch>,
  probe: readonly Sequence[],
  batches: readonly Batch[],
): Promise<TrialScores> {
  const weights = await loaded.weights();
  const copy = await LoadedModel.load(compute, loaded.model, weights);
  const trainer = await Trainer.create(copy, { ...settings, computeLoss });
  const initialState = { ...weights, ...(await trainer.optimizerState()) };
  const scoreCopy = async () => mean((await copy.score(probe)).flatMap(({ logProbs }) => logProbs.map(Math.exp))) || 0;

  const before = await scoreCopy();
  const after: number[] = [];
  for (const batch of batches) {
    await copy.workspace.write(initialState);
    for (let step = 0; step < settings.steps; step++) await trainer.update(await buildExamples(batch, copy));
    after.push(await scoreCopy());
  }
  return { before, after };
}

/**
 * Each trial's reward, from 0 to 1. A `gain` is above 0.5 if the trial helped. A `relative` reward is above 0.5 if it beat
 * the trials' mean, so about half are below even if every one helps.
 */
export function computeTrialRewards({ before, after }: TrialScores, kind: LadaOptions['reward']): number[] {
  const baseline = kind === 'gain' ? before : mean(after);
  const scale = Math.sqrt(mean(after.map((score) => (score - baseline) ** 2))) + 1e-8;
  return after.map((score) => sigmoid((2 * (score - baseline)) / scale));
}
