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

/** Says what it costs, if the cache cannot be written. */
export const findDeviceCacheFault = (): Promise<string | undefined> =>
  writeAtomically(locate('write test'), '').then(
    () => undefined,
    () =>
      `${cachePath('devices')} cannot be written, so every run tests and tunes the GPU again. Set XDG_CACHE_HOME to a writable folder.`,
  );
