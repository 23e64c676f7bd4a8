import { readFile } from 'node:fs/promises';
import { cachePath } from '../../shared/node/asset-folder.js';
import { writeAtomically } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import type { DeviceCache } from '../backend.js';

const locate = (key: string) => cachePath('devices', sha256Sync(key));

export const deviceCache: DeviceCache = {
  get: (key) => readFile(locate(key), 'utf8').catch(() => undefined),
  put: (key, text) => writeAtomically(locate(key), text).catch(() => {}),
};
