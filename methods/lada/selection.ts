import type { Compute } from '../../kernels/engine.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { kMeans } from '../common/clusters.js';
import type { Candidate } from './candidates.js';
import { type Filter, predict } from './filter.js';
import type { Options } from './options.js';

const CLUSTERS = 8;

/** Step 5. Returns the numbers of the candidates that are kept, by cluster. */
export async function select(
  { compute, random }: { compute: Compute; random: SeededRandom },
  filter: Filter,
  candidates: readonly Pick<Candidate, 'context' | 'gap'>[],
  {
    filter: kind,
    keep,
    exploration,
    poolSize,
  }: Pick<Options, 'filter' | 'keep' | 'exploration'> & { poolSize: number },
): Promise<number[][]> {
  if (candidates.length === 0) return [];
  const [least, most] = keep.map((share) => Math.min(candidates.length, Math.ceil(share * poolSize)));
  const contexts = candidates.map(({ context }) => context);
  const clusters = kMeans(contexts, CLUSTERS, random.fork('clusters'));

  // With no rewards yet, the most typical of each cluster are kept.
  const merit = new Array<number>(candidates.length);
  for (const members of clusters)
    for (const [rank, member] of members.entries()) merit[member] = -(rank + 0.5) / members.length;
  let count = most;
  if (filter.history) {
    const { reward, residual } = await predict(compute, filter, contexts);
    for (const i of merit.keys()) merit[i] = reward.data[i] + exploration * residual.data[i];
    count = Math.max(least, Math.min(most, merit.filter((score) => score > 0.5).length));
  }

  const draws = random.fork('control');
  const order =
    kind === 'random' ? merit.map(() => draws.uniform()) : kind === 'gap' ? candidates.map(({ gap }) => gap) : merit;
  const kept = new Set(
    range(candidates.length)
      .sort((a, b) => order[b] - order[a])
      .slice(0, count),
  );
  return clusters.map((members) => members.filter((member) => kept.has(member)));
}
