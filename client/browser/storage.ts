import { clear, createStore, del, get, promisifyRequest, set, type UseStore } from 'idb-keyval';
import type { Asset, AssetStore } from '../../shared/assets.js';
import { sha256 } from '../../shared/digest.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { toMappedTensors } from '../../shared/tensor/mapped-safetensors.js';
import { decodeHeader, readDataStart } from '../../shared/tensor/safetensors.js';
import {
  arrayTypes,
  countElements,
  type HostTensor,
  type MappedTensor,
  type MappedTensors,
  withData,
} from '../../shared/tensor/tensor.js';
import type { ClientStorage } from '../state/storage.js';

const stores = new Map<string, UseStore>();

function openStore(name: string): UseStore {
  const store = stores.get(name) ?? createStore(name, 'files');
  stores.set(name, store);
  return store;
}

const openAssetStore = () => openStore('covey assets');

/** A site's state in IndexedDB, under the same paths as in a folder. */
export const indexedDbStorage = (state: string): ClientStorage => ({
  name: state,
  openStore(...path) {
    const store = openStore(`covey state ${state}`);
    const prefix = path.map((part) => `${part}/`).join('');
    return {
      locate: (name) => `${prefix}${name} in the IndexedDB database "covey state ${state}"`,
      get: (name) => get(prefix + name, store),
      // Storing a view would store its whole buffer.
      put: (name, bytes) =>
        set(prefix + name, bytes.byteLength < bytes.buffer.byteLength ? bytes.slice() : bytes, store),
      delete: (name) => del(prefix + name, store),
      async list() {
        const keys = await store('readonly', (files) =>
          promisifyRequest(files.getAllKeys(IDBKeyRange.bound(prefix, `${prefix}\uffff`))),
        );
        return keys.map((key) => String(key).slice(prefix.length));
      },
    };
  },
});

/** Deletes a site's state, and the checkpoints that any site of this origin has fetched. */
export async function clearStorage(state: string): Promise<void> {
  await Promise.all([clear(openStore(`covey state ${state}`)), clear(openAssetStore())]);
}

/** After a reload, the old page's worker may hold the lock for a moment. */
const LOCK_WAIT_MS = 5000;

export async function withStateLock(state: string, work: () => Promise<void>): Promise<void> {
  if (!isSecureContext) throw inputError('Covey needs a secure context: a page on https, or on localhost.');
  const signal = AbortSignal.timeout(LOCK_WAIT_MS);
  await navigator.locks.request(`covey state ${state}`, { signal }, work).catch((error) => {
    throw error === signal.reason
      ? inputError(`Another tab is using the state "${state}". Close it, or give this client its own.`)
      : error;
  });
}

const readBlob = async (blob: Blob) => new Uint8Array(await blob.arrayBuffer());

/** Assets as blobs, which a browser keeps on disk and reads in parts. */
export class IndexedDbAssets implements AssetStore {
  /** Interrupted downloads, by digest. They resume after a reconnection, but not after a reload of the page. */
  readonly #partialDownloads = new Map<string, Blob>();

  async has({ digest }: Asset): Promise<boolean> {
    return (await get(digest, openAssetStore())) !== undefined;
  }

  async read({ digest }: Asset): Promise<Uint8Array> {
    return readBlob(await this.#getBlob(digest));
  }

  async map({ digest }: Asset): Promise<MappedTensors> {
    const blob = await this.#getBlob(digest);
    const dataStart = readDataStart(await readBlob(blob.slice(0, 8)), blob.size);
    return toMappedTensors(digest, decodeHeader(await readBlob(blob.slice(0, dataStart)), blob.size).entries);
  }

  async readMapped(tensor: MappedTensor): Promise<HostTensor> {
    const part = (await this.#getBlob(tensor.file)).slice(
      tensor.offset,
      tensor.offset + 4 * countElements(tensor.shape),
    );
    return withData(tensor, new arrayTypes[tensor.dtype](await part.arrayBuffer()));
  }

  async receive({ digest }: Asset, readFrom: (offset: number) => AsyncIterable<Uint8Array>): Promise<void> {
    let blob = this.#partialDownloads.get(digest) ?? new Blob();
    for await (const chunk of readFrom(blob.size)) {
      blob = new Blob([blob, chunk as Uint8Array<ArrayBuffer>]);
      this.#partialDownloads.set(digest, blob);
    }
    this.#partialDownloads.delete(digest);
    if ((await sha256(await readBlob(blob))) !== digest)
      throw new CoveyError('payload', 'a download did not match its digest');
    await set(digest, blob, openAssetStore());
  }

  async #getBlob(digest: string): Promise<Blob> {
    const blob = await get<Blob>(digest, openAssetStore());
    if (!blob)
      throw new CoveyError(
        'failed',
        "The browser has dropped the model's checkpoint. Join the server again to fetch it.",
      );
    return blob;
  }
}
