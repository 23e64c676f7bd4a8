import * as z from 'zod';
import { escapeRegExp } from '../../shared/format.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import { suggestName } from '../../shared/suggest.js';
import type { TensorSpec, TensorSpecs } from '../../shared/tensor/tensor.js';
import { filterByRole } from '../../shared/tensor/weights.js';
import { getModuleName, trainable } from '../nn/layer.js';

/**
 * A job's `train.freeze`. A pattern is the name of a tensor, or of a module with all the tensors under it. `*` stands for
 * any text, and a leading `!` unfreezes what an earlier pattern froze.
 */
export const freezeSchema = z.preprocess(
  (value) => (typeof value === 'string' ? [value] : value),
  z.array(z.string().min(1)).min(1),
);

function parsePattern(pattern: string) {
  const freezes = !pattern.startsWith('!');
  const glob = freezes ? pattern : pattern.slice(1);
  const literals = glob.split(/\*+/).map(escapeRegExp);
  const expression = new RegExp(`^${literals.join('.*')}(\\.|$)`);
  return { freezes, glob, matches: (name: string) => expression.test(name) };
}

/**
 * Gives the role `frozen` to the tensors that the patterns pick. A BatchNorm's running statistics are frozen together: when
 * one of them is picked, or when all of its parameters are.
 */
export function freezeTensors<T extends TensorSpec>(
  tensors: Readonly<Record<string, T>>,
  patterns: readonly string[] | undefined,
): Readonly<Record<string, T>> {
  if (!patterns) return tensors;
  const rules = patterns.map(parsePattern);
  const isPicked = (name: string) => rules.findLast(({ matches }) => matches(name))?.freezes ?? false;
  const statistics = filterByRole(tensors, 'statistic', 'counter');
  const parameters = trainable(tensors);
  const hasFrozenStatistics = (module: string) => {
    const listMembers = (group: TensorSpecs) => Object.keys(group).filter((name) => getModuleName(name) === module);
    const ownParameters = listMembers(parameters);
    return listMembers(statistics).some(isPicked) || (ownParameters.length > 0 && ownParameters.every(isPicked));
  };
  return mapValues(tensors, (tensor, name) => {
    const isFrozen = name in statistics ? hasFrozenStatistics(getModuleName(name)) : isPicked(name);
    return isFrozen ? { ...tensor, role: 'frozen' } : tensor;
  });
}

/** Throws if a pattern matches no tensor of any of these models, or if one of them has nothing left to train. */
export function checkFreezePatterns(models: readonly TensorSpecs[], patterns: readonly string[]): void {
  const names = models.flatMap((tensors) => Object.keys(tensors));
  for (const [i, { glob, matches }] of patterns.map(parsePattern).entries()) {
    if (names.some(matches)) continue;
    const modules = new Set(names.map((name) => getModuleName(name) || name));
    throw new SettingError(
      ['train', 'freeze', i],
      `"${glob}" matches no tensor that the model trains. ${suggestName(glob, [...modules])}`,
    );
  }
  if (patterns[0].startsWith('!'))
    throw new SettingError(
      ['train', 'freeze', 0],
      `"${patterns[0]}" has nothing to unfreeze. To train only that, write ["*", "${patterns[0]}"].`,
    );
  if (models.some((tensors) => Object.keys(trainable(freezeTensors(tensors, patterns))).length === 0))
    throw new SettingError(['train', 'freeze'], 'it leaves nothing to train. Unfreeze a part with "!NAME".');
}

/**
 * The tensors of a model that a reply must carry. A job without `train.freeze` sends even those that the model itself
 * never changes, because clients of release 0.1.0 do.
 */
export const omitFrozen = <T extends TensorSpec>(
  { train }: { train: { freeze?: readonly string[] } },
  tensors: Readonly<Record<string, T>>,
) => (train.freeze ? pickBy(tensors, ({ role }) => role !== 'frozen') : tensors);
