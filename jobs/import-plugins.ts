import type { Plugin } from '../federation/contract.js';
import { getErrorMessage, inputError } from '../shared/errors.js';
import { detectPluginKind } from './plugin-registry.js';

/** Loads the modules that the operator or the app named. The default export of each is a plugin, or a list of them. */
export async function importPlugins(
  locations: readonly string[],
  load: (location: string) => Promise<{ default?: unknown }>,
): Promise<Plugin[]> {
  const importModule = async (location: string) => {
    const module = await load(location).catch((error) => {
      throw inputError(`Cannot load the plugin ${location}: ${getErrorMessage(error)}`);
    });
    const plugins = [module.default].flat();
    if (plugins.length > 0 && plugins.every(detectPluginKind)) return plugins as Plugin[];
    throw inputError(
      `The default export of ${location} must come from defineMethod(), defineModel(), defineRanker(), defineLoss(), ` +
        'defineDataSource(), defineVerifier() or defineExtension(), or be a list of those.',
    );
  };
  return (await Promise.all(locations.map(importModule))).flat();
}
