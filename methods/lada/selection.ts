import type { Compute } from '../../kernels/engine.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import type { Candidate } from './candidates.js';
import { type Filter, predict } from './filter.js';
import type { Options } from './options.js';

/** Step 7: the candidates that are kept, best first. */
export async function select<C extends Pick<Candidate, 'context' | 'gap'>>(
  { compute, random }: { compute: Compute; random: SeededRandom },
  filter: Filter,
  candidates: readonly C[],
  {
    filter: kind,
    keep,
    exploration,
    poolSize,
  }: Pick<Options, 'filter' | 'keep' | 'exploration'> & { poolSize: number },
): Promise<C[]> {
  if (candidates.length === 0) return [];
  const { reward, residual } = await predict(
    compute,
    filter,
    candidates.map(({ context }) => context),
  );
  const scores = candidates.map((_, i) => reward.data[i] + exploration * residual.data[i]);
  const [least, most] = keep.map((share) => Math.ceil(share * poolSize));
  const count = Math.max(least, Math.min(most, scores.filter((score) => score > 0.5).length));

  const merits = candidates.map(({ gap }, i) =>
    kind === 'random' ? random.uniform() : kind === 'gap' ? gap : scores[i],
  );
  return range(candidates.length)
    .sort((a, b) => merits[b] - merits[a])
    .slice(0, count)
    .map((i) => candidates[i]);
}
