import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { importPlugins } from '../import-plugins.js';

/** Node 20 cannot import TypeScript. Such a module gets the Covey that is running, wherever it lies. */
async function importTypeScript(url: string): Promise<{ default?: Record<string, unknown> }> {
  const { createJiti } = await import('jiti');
  const virtualModules = {
    'covey-fl/kernels': await import('../../kernels/index.js'),
    'covey-fl/methods': await import('../../methods/index.js'),
    'covey-fl/methods/builtins': await import('../../methods/load-built-in.js'),
    'covey-fl/models': await import('../../models/index.js'),
  };
  return createJiti(import.meta.url, { virtualModules, fsCache: false, interopDefault: false }).import(url);
}

function importModule(path: string) {
  const url = path.startsWith('file:') ? path : pathToFileURL(resolve(path)).href;
  return /\.m?ts$/.test(url) ? importTypeScript(url) : import(url);
}

/** From paths, or `file:` URLs. */
export const loadPlugins = (paths: readonly string[] = [], warn?: (message: string) => void) =>
  importPlugins(paths, importModule, warn);
