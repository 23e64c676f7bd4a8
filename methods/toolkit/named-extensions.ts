import { createExtensionHooks, type Domain, type ExtensionPoint, type Setup } from '../../federation/contract.js';
import { describeValue } from '../../shared/check-members.js';
import { inputError } from '../../shared/errors.js';

/** `createExtensionHooks` with each extension's name, for a point whose extensions are functions of the hooks so far. */
export function createNamedExtensions<Extend>(setup: Setup<unknown, Domain>, point: ExtensionPoint<Extend>) {
  const definitions = (setup.extensions ?? []).filter((extension) => extension.extends.name === point.name);
  return createExtensionHooks(setup, point).map((extend, i) => {
    const { name } = definitions[i];
    if (typeof extend === 'function') return { name, extend };
    throw inputError(
      `"create" in the extension "${name}" must return a function of the hooks, not ${describeValue(extend)}.`,
    );
  });
}
