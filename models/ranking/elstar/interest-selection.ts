import { range, total } from '../../../shared/math.js';
import type { ElstarOptions } from './options.js';

const maxBy = (candidates: readonly number[], score: (candidate: number) => number) =>
  candidates.reduce((best, candidate) => (score(candidate) > score(best) ? candidate : best));

/**
 * A reader's long-term interests, as groups of prototypes that each begin with the selected one. `similarity` is the
 * prototypes' cosines, row by row. A prototype is worth its mass, less the share that it has in common with one that is selected.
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
