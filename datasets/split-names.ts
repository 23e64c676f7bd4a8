import { inputError } from '../shared/errors.js';

// Tells training from test data, and features from labels, by the names of files or arrays.

const wordRegExp = (choices: string) => new RegExp(`(?<![a-z])(?:${choices})(?![a-z])`, 'i');

export const TRAIN_SPLIT = wordRegExp('train|training|tra');
export const TEST_SPLIT = wordRegExp('test|testing|t10k|tes');
const FEATURES_NAME = wordRegExp('x|features?|images?|inputs?|data|arr_0');
const LABELS_NAME = wordRegExp('y|labels?|targets?|arr_1');

export interface SplitNames {
  readonly train: string;
  readonly test?: string;
}

/** Of the candidates that `container` has, the one to train on and the one to test on. */
export function chooseSplits(container: string, candidates: readonly string[], example: string): SplitNames {
  if (candidates.length === 1) return { train: candidates[0] };
  const [tests, others] = [true, false].map((isTest) => candidates.filter((name) => TEST_SPLIT.test(name) === isTest));
  const trains = others.length > 1 ? others.filter((name) => TRAIN_SPLIT.test(name)) : others;
  if (trains.length === 1 && tests.length <= 1) return { train: trains[0], test: tests[0] };
  throw inputError(
    `${container} must hold one training file and at most one test file, such as ${example}. ` +
      `It holds ${candidates.slice(0, 20).join(', ') || 'no file of that kind'}.`,
  );
}

export const isLabelsName = (name: string) => LABELS_NAME.test(name);

/** `data.npy` may be a whole table, but `x_train.npy` has its labels elsewhere. */
export const needsLabels = (name: string) => FEATURES_NAME.test(name.replace(/data|arr_0/gi, ''));

/** Finds the labels for some features: the name that differs from theirs only as `y_train` does from `x_train`. */
export function findLabelsName(features: string, names: readonly string[]): string | undefined {
  const stripRole = (name: string, role: RegExp) =>
    name
      .replace(role, '')
      .toLowerCase()
      .replace(/idx\d|\.gz$|[^a-z0-9]/g, '');
  const roles = [...features.matchAll(new RegExp(FEATURES_NAME, 'gi'))].map(([match]) => wordRegExp(match));
  const stems = [/^$/, ...roles].map((role) => stripRole(features, role));
  return names.find(
    (name) => name !== features && LABELS_NAME.test(name) && stems.includes(stripRole(name, LABELS_NAME)),
  );
}
