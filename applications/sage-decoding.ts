import type { SearchDecoder } from '../domains/language/completion.js';
import { parseSettings } from '../shared/settings.js';

/** Finds each answer by SAGE's search. `options` are as a job writes them under `method.sage`. */
export const createSageDecoder =
  (options: object): SearchDecoder =>
  async (policy, records, limits) => {
    const { sageSchema, searchRollouts } = await import('../methods/rl/extensions/sage/extension.js');
    return searchRollouts(policy, records, parseSettings(sageSchema, { ...options, rollouts: 1 }, ['sage']), limits);
  };
