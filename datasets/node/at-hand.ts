import { existsSync } from 'node:fs';
import { parseSourceUrl } from '../data-source.js';

/** Whether a path is on this machine, or names a plugin's data source. */
export const isDataAtHand = (path?: string): boolean => Boolean(path && (parseSourceUrl(path) || existsSync(path)));
