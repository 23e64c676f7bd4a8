import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from '../methods/contract.js';
import { inputError, messageOf } from '../shared/errors.js';

/** Loads modules that the operator named. Each has a method or a verifier as its default export. */
export function loadPlugins(paths: readonly string[] = []): Promise<Plugin[]> {
  return Promise.all(
    paths.map(async (path) => {
      const module: { default?: Record<string, unknown> } = await import(pathToFileURL(resolve(path)).href).catch(
        (error) => {
          throw inputError(`Cannot load the plugin ${path}: ${messageOf(error)}`);
        },
      );
      const { name, version, options, create, verify } = module.default ?? {};
      if (!name || !(typeof verify === 'function' || (version && options && create)))
        throw inputError(`The default export of ${path} must come from defineMethod() or defineVerifier().`);
      return module.default as unknown as Plugin;
    }),
  );
}
