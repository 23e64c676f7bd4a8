import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { MethodDefinition } from '../methods/contract.js';
import { inputError, messageOf } from '../shared/errors.js';

/** Loads modules that the operator named. Each has a method as its default export. */
export function loadPlugins(paths: readonly string[] = []): Promise<MethodDefinition[]> {
  return Promise.all(
    paths.map(async (path) => {
      const module: { default?: Partial<MethodDefinition> } = await import(pathToFileURL(resolve(path)).href).catch(
        (error) => {
          throw inputError(`Cannot load the plugin ${path}: ${messageOf(error)}`);
        },
      );
      const { name, version, options, create } = module.default ?? {};
      if (!name || !version || !options || !create)
        throw inputError(`The default export of ${path} must come from defineMethod().`);
      return module.default as MethodDefinition;
    }),
  );
}
