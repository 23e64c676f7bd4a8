// covey-fl/methods/builtins. It is an entry of its own because the built-in methods import covey-fl/methods.

import type { MethodDefinition } from '../federation/contract.js';
import { inputError } from '../shared/errors.js';
import { suggestName } from '../shared/suggest.js';
import { BUILT_IN_METHODS } from './builtins.js';

/** The definition of a built-in method, such as `fedavg`, for a plugin to wrap. Other plugins do not change it. */
export async function loadBuiltInMethod(name: string): Promise<MethodDefinition> {
  if (!Object.hasOwn(BUILT_IN_METHODS, name))
    throw inputError(`"${name}" is not a built-in method. ${suggestName(name, Object.keys(BUILT_IN_METHODS))}`);
  return (await BUILT_IN_METHODS[name]()).default;
}
