import type { LoadedModel } from '../../../models/index.js';
import { total } from '../../index.js';
import type { WeightedSequence } from '../sample-selector.js';
import type { PathPair } from './candidates.js';
import type { LadaOptions } from './options.js';

export const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));

/** How much each preferred path has gained on the rejected one since the round began, in nats. */
export async function computePathMargins(loaded: LoadedModel, pairs: readonly PathPair[]): Promise<number[]> {
  const scores = await loaded.score(pairs.flatMap(({ preferred, rejected }) => [preferred, rejected]));
  return pairs.map(
    ({ initialMargin }, i) => total(scores[2 * i].logProbs) - total(scores[2 * i + 1].logProbs) - initialMargin,
  );
}

/** The loss on one pair, -log sigmoid(beta margin), and its gradient with respect to the negative margin. */
export const contrastiveLoss = (margin: number, beta: number) => ({
  loss: -Math.log(sigmoid(beta * margin)),
  gradient: beta * sigmoid(-beta * margin),
});

/**
 * Step 8, as weights on the paths' log-probabilities that give the same gradient. Computing the margins first costs a
 * forward pass, but the two paths of a pair then need not fit into one batch. A sample that has no usable path gets no terms.
 */
export async function contrastiveTerms(
  loaded: LoadedModel,
  batch: readonly (PathPair | undefined)[],
  { alpha, beta, eta }: Pick<LadaOptions, 'alpha' | 'beta' | 'eta'>,
): Promise<WeightedSequence[][]> {
  const pairs = batch.filter((pair) => pair !== undefined);
  const differing = pairs.filter(
    ({ preferred, rejected }) => alpha > 0 && String(preferred.answer) !== String(rejected.answer),
  );
  const margins = await computePathMargins(loaded, differing);
  const likelihoodWeight = eta / total(pairs.map(({ preferred }) => preferred.answer.length));
  return batch.map((pair) => {
    if (!pair) return [];
    const contrastWeight = differing.includes(pair)
      ? (alpha * contrastiveLoss(margins[differing.indexOf(pair)], beta).gradient) / pairs.length
      : 0;
    return [
      { ...pair.preferred, weight: likelihoodWeight + contrastWeight },
      { ...pair.rejected, weight: -contrastWeight },
    ].filter(({ weight }) => weight !== 0);
  });
}
