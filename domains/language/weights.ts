import type { LanguageModel } from '../../models/language/model.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** The weights that a model starts a job with, wherever it is. */
export const initialLanguageWeights = ({ seed }: { seed: number }, model: LanguageModel) =>
  model.start(new SeededRandom(seed, 'weights'));
