import { closest, distance } from 'fastest-levenshtein';

/** A hint to follow an error about an unknown name: the nearest known name, or a list if none is near. */
export function suggestName(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'None is expected here.';
  const lower = known.map((candidate) => candidate.toLowerCase());
  const nearest = closest(name.toLowerCase(), lower);
  if (distance(name.toLowerCase(), nearest) <= Math.max(2, name.length / 2)) {
    return `Did you mean "${known[lower.indexOf(nearest)]}"?`;
  }
  return `Choose from: ${known.slice(0, 20).join(', ')}${known.length > 20 ? ', ...' : '.'}`;
}
