import { range, total } from '../../../shared/math.js';
import type { ElstarOptions } from './options.js';

const maxBy = (candidates: readonly number[], score: (candidate: number) => number) =>
  candidates.reduce((best, candidate) => (score(candidate) > score(best) ? candidate : best));

/**
 * Selects a user's long-term interests among the prototypes, and groups the other prototypes with them.
 *
 * `mass` is each prototype's fraction of the user's clicks, and `similarity` is the flattened matrix of the prototypes'
 * cosines. Selection is greedy, by mass × (1 − the largest cosine with a selected prototype), so that near duplicates
 * are not both chosen. Each group that is returned starts with its selected prototype.
 */
export function selectInterests(
  mass: ArrayLike<number>,
  similarity: ArrayLike<number>,
  {
    coverage,
    maxInterests,
    interests,
    diverse,
  }: Pick<ElstarOptions, 'coverage' | 'maxInterests' | 'interests' | 'diverse'>,
): number[][] {
  const prototypes = range(mass.length);
  const cosine = (a: number, b: number) => similarity[a * mass.length + b];
  const selected: number[] = [];
  const overlap = prototypes.map(() => 0);
  const unselected = () => prototypes.filter((k) => !selected.includes(k));
  const isCovered = () => !interests && total(selected.map((k) => mass[k])) >= coverage;
  while (selected.length < Math.min(interests ?? maxInterests, prototypes.length) && !isCovered()) {
    const next = maxBy(unselected(), (k) => mass[k] * (1 - overlap[k]));
    selected.push(next);
    if (diverse) for (const k of prototypes) overlap[k] = Math.max(overlap[k], cosine(k, next));
  }

  const groups = new Map(selected.map((k) => [k, [k]]));
  for (const k of unselected()) groups.get(maxBy(selected, (j) => cosine(k, j)))?.push(k);
  return [...groups.values()];
}
