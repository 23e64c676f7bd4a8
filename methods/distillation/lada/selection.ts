import type { Compute } from '../../../kernels/index.js';
import { range, type SeededRandom } from '../../index.js';
import type { CandidateSample } from './candidates.js';
import { predictRewards, type SampleFilter } from './filter.js';
import type { LadaOptions } from './options.js';

/** A kept sample's score counts as at least this, since a short trial is a rough guide. */
const MIN_SCORE = 0.2;

type SelectionOptions = Pick<LadaOptions, 'filter' | 'keep' | 'exploration' | 'threshold' | 'unsolvedWeight'>;

/** Step 7: the candidates that are kept, best first, each with a weight for how often it is drawn. */
export async function selectCandidates<C extends Pick<CandidateSample, 'context' | 'gap' | 'isSolved'>>(
  { compute, random }: { compute: Compute; random: SeededRandom },
  filter: SampleFilter,
  candidates: readonly C[],
  { filter: kind, keep, exploration, threshold, unsolvedWeight, poolSize }: SelectionOptions & { poolSize: number },
): Promise<(C & { weight: number })[]> {
  if (candidates.length === 0) return [];
  const { reward, residual } = await predictRewards(
    compute,
    filter,
    candidates.map(({ context }) => context),
  );
  const scores = candidates.map((_, i) => reward.data[i] + exploration * residual.data[i]);
  const [minCount, maxCount] = keep.map((fraction) => Math.ceil(fraction * poolSize));
  const count = Math.max(minCount, Math.min(maxCount, scores.filter((score) => score > threshold).length));

  const priorities = candidates.map(({ gap }, i) => {
    if (kind === 'random') return random.uniform();
    return kind === 'gap' ? gap : scores[i];
  });
  // A control hands out the learned filter's scores, in its own order.
  const rankedScores = scores.toSorted((a, b) => b - a);
  return range(candidates.length)
    .sort((a, b) => priorities[b] - priorities[a])
    .slice(0, count)
    .map((i, rank) => ({
      ...candidates[i],
      weight: Math.max(MIN_SCORE, rankedScores[rank]) * (candidates[i].isSolved ? 1 : unsolvedWeight),
    }));
}
