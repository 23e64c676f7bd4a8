// Which of a decoder's projections an adapter goes on.
import { inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';

/** PEFT's name for every projection but the output layer. */
export const ALL_LINEAR = 'all-linear';

/** PEFT's rule: a target is a module's name, or the end of it from a dot on. */
export const matchesTarget = (module: string, target: string) => `.${module}`.endsWith(`.${target}`);

/** The distinct last parts of modules' names, such as `q_proj`. */
const listShortNames = (modules: readonly string[]) => [
  ...new Set(modules.map((module) => module.slice(module.lastIndexOf('.') + 1))),
];

/** Spells out `all-linear`. Throws if a target matches none of `projections`. */
export function expandTargets(targets: readonly string[], projections: readonly string[]): string[] {
  const shortNames = listShortNames(projections);
  const expanded = targets.flatMap((target) => (target === ALL_LINEAR ? shortNames : [target]));
  const unknown = expanded.find((target) => !projections.some((module) => matchesTarget(module, target)));
  if (unknown !== undefined)
    throw inputError(
      `lora.targets: the model has no layer "${unknown}". ${suggestName(unknown, [...shortNames, ALL_LINEAR])}`,
    );
  return expanded;
}
