import type { OpenModelOptions } from '../../domains/node/adapter.js';
import { openRanker } from '../../domains/ranking/node/saved-model.js';
import { PluginRegistry } from '../plugin-registry.js';

/** Opens a saved model of one of the built-in rankers. */
export const openBuiltInRanker = (fileOrFolder: string, options: Omit<OpenModelOptions, 'findRanker'> = {}) =>
  openRanker(fileOrFolder, { ...options, findRanker: (name) => new PluginRegistry().find('ranker', name) });
