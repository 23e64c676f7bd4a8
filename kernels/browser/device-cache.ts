import { createStore, get, set } from 'idb-keyval';
import type { DeviceCache } from '../backend.js';

/** The database opens on first use. */
const store = createStore('covey devices', 'results');

export const deviceCache: DeviceCache = {
  get: (key) => get<string>(key, store).catch(() => undefined),
  put: (key, text) => set(key, text, store).catch(() => {}),
};
