import { range, total } from '../../shared/records.js';
import type { Options } from './options.js';

const bestOf = (all: readonly number[], merit: (each: number) => number) =>
  all.reduce((best, each) => (merit(each) > merit(best) ? each : best));

/**
 * A reader's long-term interests, as groups of prototypes that each begin with the selected one. `likeness` is the
 * prototypes' cosines, row by row. A prototype is worth its mass, less the share that it has in common with one that is selected.
 */
export function interestsOf(
  mass: ArrayLike<number>,
  likeness: ArrayLike<number>,
  { coverage, maxInterests, interests, diverse }: Pick<Options, 'coverage' | 'maxInterests' | 'interests' | 'diverse'>,
): number[][] {
  const all = range(mass.length);
  const cosine = (a: number, b: number) => likeness[a * mass.length + b];
  const selected: number[] = [];
  const overlap = all.map(() => 0);
  const left = () => all.filter((k) => !selected.includes(k));
  const isEnough = () => !interests && total(selected.map((k) => mass[k])) >= coverage;
  while (selected.length < Math.min(interests ?? maxInterests, all.length) && !isEnough()) {
    const next = bestOf(left(), (k) => mass[k] * (1 - overlap[k]));
    selected.push(next);
    if (diverse) for (const k of all) overlap[k] = Math.max(overlap[k], cosine(k, next));
  }
  const groups = new Map(selected.map((k) => [k, [k]]));
  for (const k of left()) groups.get(bestOf(selected, (j) => cosine(k, j)))?.push(k);
  return [...groups.values()];
}
