import { compareNames } from '../shared/objects.js';
import { normalizeCategory, normalizeLabel } from './tables/cells.js';

// A row may have several classes: its tags, or those that occur in its mask. Its label is then their list, as JSON.

/** Numbers come first, by value, and then names. */
export function compareClasses(a: string, b: string): number {
  const [first, second] = [a, b].map((name) => (Number.isFinite(Number(name)) ? Number(name) : Infinity));
  return first - second || compareNames(a, b);
}

export const formatLabelSet = (classes: Iterable<string>) => JSON.stringify([...new Set(classes)].sort(compareClasses));

/** A row to predict has no classes, and an image in a folder of classes has its folder's alone. */
export function parseLabelSet(label: string): string[] {
  if (/^\[(".*")?\]$/s.test(label)) return JSON.parse(label);
  return label === '' ? [] : [label];
}

/** The key by which tags are compared. People type them freely, so letter case does not count. */
export const normalizeTag = (name: string) => normalizeCategory(normalizeLabel(name));

/** The number of rows that have each class, as it is spelled. */
export function countClasses(labels: readonly string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const label of labels) for (const name of parseLabelSet(label)) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}

export const unknownLabelMessage = (label: string, { classes }: { readonly classes: readonly string[] }) =>
  `it has the label "${label}", and the federation's labels are ${classes.slice(0, 20).join(', ')}`;

/** Each row's rarest class, so that a partition by label has one class for each row to work with. */
export function toRarestClasses(labels: readonly string[]): string[] {
  const counts = countClasses(labels);
  const byCount = (a: string, b: string) => (counts.get(a) as number) - (counts.get(b) as number);
  return labels.map((label) => parseLabelSet(label).sort(byCount)[0] ?? '');
}
