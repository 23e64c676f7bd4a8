import type { Plugin } from '../federation/contract.js';
import { getErrorMessage, inputError } from '../shared/errors.js';
import { checkPlugins } from './plugin-checks.js';

/** Loads the modules that the operator or the app named. The default export of each is a plugin, or a list of them. */
export async function importPlugins(
  locations: readonly string[],
  load: (location: string) => Promise<{ default?: unknown }>,
  warn?: (message: string) => void,
): Promise<Plugin[]> {
  const importModule = async (location: string) => {
    const { default: exported } = await load(location).catch((error) => {
      throw inputError(`Cannot load the plugin ${location}: ${getErrorMessage(error)}`);
    });
    if (!Array.isArray(exported)) return [{ value: exported, origin: `${location}'s default export` }];
    if (exported.length === 0) throw inputError(`${location}'s default export is an empty list.`);
    return exported.map((value, i) => ({ value, origin: `${location}'s default export[${i}]` }));
  };
  return checkPlugins((await Promise.all([...new Set(locations)].map(importModule))).flat(), warn);
}
