import type { TextRecord } from '../../datasets/texts.js';
import { LoadedModel } from '../../models/language/loaded.js';
import { Trainer } from '../../models/language/trainer.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, range } from '../../shared/records.js';
import { evenly, finalTurns, likelihood } from '../common/texts.js';
import type { Side } from '../distillation/allocator.js';
import type { Job } from '../job.js';
import { sigmoid } from './contrast.js';

/** The rows of a probe: the same in every round, and never more than half. */
export const probeRows = (seed: number, rows: number, wanted: number) =>
  new Set(new SeededRandom(seed, 'probe').sample(range(rows), Math.min(wanted, rows >> 1)));

/**
 * Step 5: tries each batch on a copy of the learner, and rewards it by how the copy then does on the probe. Above 0.5
 * is better than the other batches.
 *
 * Every trial starts from the same weights, because along the real training a batch's effect is lost in the optimiser's
 * own drift. The measure is the mean probability of the probe's tokens. Its loss would not do: a model that is too sure
 * of itself improves that most on samples that merely confuse it.
 */
export async function rewardsOf(
  { loaded, compute }: Pick<Side, 'loaded' | 'compute'>,
  settings: Job['train'] & { steps: number },
  probe: readonly TextRecord[],
  batches: readonly (readonly TextRecord[])[],
): Promise<number[]> {
  const { model } = loaded;
  const weights = await loaded.weights();
  const sequences = finalTurns(model, probe);
  const copy = await LoadedModel.load(compute, model, weights);
  const trainer = await Trainer.create(copy, { ...settings, objective: likelihood });
  const fresh = { ...weights, ...(await trainer.optimizerState()) };

  const levels: number[] = [];
  for (const batch of batches) {
    const lessons = evenly(finalTurns(model, batch));
    await copy.workspace.write(fresh);
    for (let step = 0; step < settings.steps; step++) await trainer.update(lessons);
    levels.push(mean((await copy.score(sequences)).flatMap(({ logProbs }) => logProbs.map(Math.exp))) || 0);
  }
  const centre = mean(levels);
  const spread = Math.sqrt(mean(levels.map((level) => (level - centre) ** 2))) + 1e-8;
  return levels.map((level) => sigmoid((2 * (level - centre)) / spread));
}
