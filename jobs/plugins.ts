import type { Plugin } from '../federation/contract.js';
import { getErrorMessage, inputError } from '../shared/errors.js';

/** Loads modules that the operator or the app named. Each has a method, a model or a verifier as its default export. */
export function importPlugins(
  locations: readonly string[],
  load: (location: string) => Promise<{ default?: Record<string, unknown> }>,
): Promise<Plugin[]> {
  return Promise.all(
    locations.map(async (location) => {
      const module = await load(location).catch((error) => {
        throw inputError(`Cannot load the plugin ${location}: ${getErrorMessage(error)}`);
      });
      const { name, version, options, create, verify, build } = module.default ?? {};
      if (!name || !(typeof (verify ?? build) === 'function' || (version && options && create)))
        throw inputError(
          `The default export of ${location} must come from defineMethod(), defineModel() or defineVerifier().`,
        );
      return module.default as unknown as Plugin;
    }),
  );
}
