import type { LoadedModel } from '../../models/language/loaded.js';
import { total } from '../../shared/records.js';
import type { Weighted } from '../distillation/allocator.js';
import type { Pair } from './candidates.js';
import type { Options } from './options.js';

export const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));

/** How much each preferred path has gained on the rejected one since the round began, in nats. */
export async function marginsOf(loaded: LoadedModel, pairs: readonly Pair[]): Promise<number[]> {
  const scores = await loaded.score(pairs.flatMap(({ preferred, rejected }) => [preferred, rejected]));
  return pairs.map(({ lead }, i) => total(scores[2 * i].logProbs) - total(scores[2 * i + 1].logProbs) - lead);
}

/** The loss on one pair, -log sigmoid(beta margin), and how fast it falls as the margin grows. */
export const contrast = (margin: number, beta: number) => ({
  loss: -Math.log(sigmoid(beta * margin)),
  slope: beta * sigmoid(-beta * margin),
});

/**
 * Step 8, as weights on the paths' log-probabilities that give the same gradient. Taking the margins first costs a forward
 * pass, and frees the two paths of a pair from having to fit into one. A sample that has no usable path gets no terms.
 */
export async function contrastiveTerms(
  loaded: LoadedModel,
  batch: readonly (Pair | undefined)[],
  { alpha, beta, eta }: Pick<Options, 'alpha' | 'beta' | 'eta'>,
): Promise<Weighted[][]> {
  const pairs = batch.filter((pair) => pair !== undefined);
  const differing = pairs.filter(
    ({ preferred, rejected }) => alpha > 0 && String(preferred.answer) !== String(rejected.answer),
  );
  const margins = await marginsOf(loaded, differing);
  const likelihood = eta / total(pairs.map(({ preferred }) => preferred.answer.length));
  return batch.map((pair) => {
    if (!pair) return [];
    const push = differing.includes(pair)
      ? (alpha * contrast(margins[differing.indexOf(pair)], beta).slope) / pairs.length
      : 0;
    return [
      { ...pair.preferred, weight: likelihood + push },
      { ...pair.rejected, weight: -push },
    ].filter(({ weight }) => weight !== 0);
  });
}
