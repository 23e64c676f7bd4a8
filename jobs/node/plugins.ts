import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { getErrorMessage } from '../../shared/errors.js';
import { importPlugins } from '../import-plugins.js';

/** Compiles a module, which may be TypeScript, and gives it the Covey that is running, wherever it lies. */
async function importWithRunningCovey(url: string): Promise<{ default?: Record<string, unknown> }> {
  const { createJiti } = await import('jiti');
  const virtualModules = {
    'covey-fl/kernels': await import('../../kernels/index.js'),
    'covey-fl/methods': await import('../../methods/index.js'),
    'covey-fl/methods/builtins': await import('../../methods/load-built-in.js'),
    'covey-fl/models': await import('../../models/index.js'),
  };
  return createJiti(import.meta.url, { virtualModules, fsCache: false, interopDefault: false }).import(url);
}

const lacksCovey = (error: unknown) => /^Cannot find (package|module) 'covey-fl['/]/.test(getErrorMessage(error));

/** Node 20 cannot import TypeScript, and a plugin beside a job often has no `node_modules` to find Covey in. */
async function importModule(path: string) {
  const url = path.startsWith('file:') ? path : pathToFileURL(resolve(path)).href;
  if (/\.m?ts$/.test(url)) return importWithRunningCovey(url);
  return import(url).catch((error) => {
    if (!lacksCovey(error)) throw error;
    return importWithRunningCovey(url);
  });
}

/** From paths, or `file:` URLs. */
export const loadPlugins = (paths: readonly string[] = [], warn?: (message: string) => void) =>
  importPlugins(paths, importModule, warn);
