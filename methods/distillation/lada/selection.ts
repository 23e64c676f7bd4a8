import type { Compute } from '../../../kernels/index.js';
import { range, type SeededRandom } from '../../index.js';
import type { CandidateSample } from './candidates.js';
import { predictRewards, type SampleFilter } from './filter.js';
import type { LadaOptions } from './options.js';

/** Step 7: the candidates that are kept, best first. */
export async function selectCandidates<C extends Pick<CandidateSample, 'context' | 'gap'>>(
  { compute, random }: { compute: Compute; random: SeededRandom },
  filter: SampleFilter,
  candidates: readonly C[],
  {
    filter: kind,
    keep,
    exploration,
    poolSize,
  }: Pick<LadaOptions, 'filter' | 'keep' | 'exploration'> & { poolSize: number },
): Promise<C[]> {
  if (candidates.length === 0) return [];
  const { reward, residual } = await predictRewards(
    compute,
    filter,
    candidates.map(({ context }) => context),
  );
  const scores = candidates.map((_, i) => reward.data[i] + exploration * residual.data[i]);
  const [minCount, maxCount] = keep.map((fraction) => Math.ceil(fraction * poolSize));
  const count = Math.max(minCount, Math.min(maxCount, scores.filter((score) => score > 0.5).length));

  const priorities = candidates.map(({ gap }, i) => {
    if (kind === 'random') return random.uniform();
    return kind === 'gap' ? gap : scores[i];
  });
  return range(candidates.length)
    .sort((a, b) => priorities[b] - priorities[a])
    .slice(0, count)
    .map((i) => candidates[i]);
}
