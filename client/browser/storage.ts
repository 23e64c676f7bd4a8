import { createStore, del, get, promisifyRequest, set, type UseStore } from 'idb-keyval';
import type { Asset, Assets } from '../../shared/assets.js';
import { sha256 } from '../../shared/digest.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { dataStartOf, decodeHeader, mappedEntries } from '../../shared/safetensors.js';
import {
  arrayTypes,
  countOf,
  type HostTensor,
  type MappedTensor,
  type MappedTensors,
  withData,
} from '../../shared/tensor.js';
import type { Home } from '../home.js';

const stores = new Map<string, UseStore>();

function storeNamed(name: string): UseStore {
  const store = stores.get(name) ?? createStore(name, 'files');
  stores.set(name, store);
  return store;
}

/** A site's state in IndexedDB, under the same paths as in a folder. */
export const databaseHome = (state: string): Home => ({
  name: state,
  shelf(...path) {
    const store = storeNamed(`covey state ${state}`);
    const prefix = path.map((part) => `${part}/`).join('');
    return {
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

/** After a reload, the old page's worker may take a moment to let go. */
const CLAIM_WAIT_MS = 5000;

export async function claiming(state: string, work: () => Promise<void>): Promise<void> {
  if (!isSecureContext) throw inputError('Covey needs a secure context: a page on https, or on localhost.');
  const signal = AbortSignal.timeout(CLAIM_WAIT_MS);
  await navigator.locks.request(`covey state ${state}`, { signal }, work).catch((error) => {
    throw error === signal.reason
      ? inputError(`Another tab is using the state "${state}". Close it, or give this client its own.`)
      : error;
  });
}

const bytesOf = async (blob: Blob) => new Uint8Array(await blob.arrayBuffer());

/** Assets as blobs, which a browser keeps on disk and reads in parts. */
export class DatabaseAssets implements Assets {
  /** Of downloads that were cut off. They go on from here, unless the page is reloaded. */
  readonly #partial = new Map<string, Blob>();

  async has({ digest }: Asset): Promise<boolean> {
    return (await get(digest, storeNamed('covey assets'))) !== undefined;
  }

  async read({ digest }: Asset): Promise<Uint8Array> {
    return bytesOf(await this.#blob(digest));
  }

  async map({ digest }: Asset): Promise<MappedTensors> {
    const blob = await this.#blob(digest);
    const dataStart = dataStartOf(await bytesOf(blob.slice(0, 8)), blob.size);
    return mappedEntries(digest, decodeHeader(await bytesOf(blob.slice(0, dataStart)), blob.size).entries);
  }

  async readMapped(tensor: MappedTensor): Promise<HostTensor> {
    const part = (await this.#blob(tensor.file)).slice(tensor.offset, tensor.offset + 4 * countOf(tensor.shape));
    return withData(tensor, new arrayTypes[tensor.dtype](await part.arrayBuffer()));
  }

  async receive({ digest }: Asset, from: (offset: number) => AsyncIterable<Uint8Array>): Promise<void> {
    let blob = this.#partial.get(digest) ?? new Blob();
    for await (const chunk of from(blob.size)) {
      blob = new Blob([blob, chunk as Uint8Array<ArrayBuffer>]);
      this.#partial.set(digest, blob);
    }
    this.#partial.delete(digest);
    if ((await sha256(await bytesOf(blob))) !== digest)
      throw new CoveyError('payload', 'a download did not match its digest');
    await set(digest, blob, storeNamed('covey assets'));
  }

  async #blob(digest: string): Promise<Blob> {
    const blob = await get<Blob>(digest, storeNamed('covey assets'));
    if (!blob)
      throw new CoveyError(
        'failed',
        "The browser has dropped the model's checkpoint. Join the server again to fetch it.",
      );
    return blob;
  }
}
