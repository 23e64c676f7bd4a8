import { LoadedModel, Trainer } from '../../../models/index.js';
import {
  type Job,
  mean,
  nllLoss,
  range,
  SeededRandom,
  type TextRecord,
  tokenizeFinalTurns,
  weightPerToken,
} from '../../index.js';
import type { Party } from '../sample-selector.js';
import { sigmoid } from './contrastive-loss.js';

/** The rows of a probe: the same in every round, and never more than half. */
export const sampleProbeRows = (seed: number, rows: number, probeSize: number) =>
  new Set(new SeededRandom(seed, 'probe').sample(range(rows), Math.min(probeSize, rows >> 1)));

/**
 * Step 5: tries each batch on a copy of the student, and rewards it by how the copy then does on the probe. Above 0.5
 * is better than the other batches.
 *
 * Every trial starts from the same weights, because along the real training a batch's effect is lost in the optimiser's
 * own drift. The measure is the mean probability of the probe's tokens. Its loss would not do: a model that is too sure
 * of itself improves that most on samples that merely confuse it.
 */
export async function computeTrialRewards(
  { loaded, compute }: Pick<Party, 'loaded' | 'compute'>,
  settings: Job['train'] & { steps: number },
  probe: readonly TextRecord[],
  batches: readonly (readonly TextRecord[])[],
): Promise<number[]> {
  const { model } = loaded;
  const weights = await loaded.weights();
  const sequences = tokenizeFinalTurns(model, probe);
  const copy = await LoadedModel.load(compute, model, weights);
  const trainer = await Trainer.create(copy, { ...settings, computeLoss: nllLoss });
  const initialState = { ...weights, ...(await trainer.optimizerState()) };

  const probeScores: number[] = [];
  for (const batch of batches) {
    const examples = weightPerToken(tokenizeFinalTurns(model, batch));
    await copy.workspace.write(initialState);
    for (let step = 0; step < settings.steps; step++) await trainer.update(examples);
    probeScores.push(mean((await copy.score(sequences)).flatMap(({ logProbs }) => logProbs.map(Math.exp))) || 0);
  }
  const average = mean(probeScores);
  const deviation = Math.sqrt(mean(probeScores.map((probeScore) => (probeScore - average) ** 2))) + 1e-8;
  return probeScores.map((probeScore) => sigmoid((2 * (probeScore - average)) / deviation));
}
