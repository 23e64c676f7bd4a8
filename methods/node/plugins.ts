import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { pluginsFrom } from '../plugins.js';

/** From paths, or `file:` URLs. */
export const loadPlugins = (paths: readonly string[] = []) =>
  pluginsFrom(paths, (path) => import(path.startsWith('file:') ? path : pathToFileURL(resolve(path)).href));
