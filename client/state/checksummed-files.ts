import { sha256, toHex } from '../../shared/digest.js';
import { CoveyError, DamagedFileError } from '../../shared/errors.js';
import { concatBytes } from '../../shared/tensor/safetensors.js';
import { decodeTree, encodeTreeChunks } from '../../shared/tensor/tree-codec.js';
import type { KeyValueStore } from './key-value-store.js';

// A file is the signature, one byte for the format, the SHA-256 of the content, and the content. Format 1 was a bare
// tree, which begins with the length of its header. Read as such a length, the signature is longer than any file, so a
// damaged signature cannot pass for format 1.
const SIGNATURE = new TextEncoder().encode('COVEYFL');
const FORMAT = 2;
const DIGEST_START = SIGNATURE.length + 1;
/** A multiple of 4, so that tensors stay aligned and are read without a copy. */
const CONTENT_START = DIGEST_START + 32;

/** Stores an encoded tree, given whole or in chunks, with its checksum. */
export async function writeEncodedTree(
  store: KeyValueStore,
  name: string,
  chunks: readonly Uint8Array[],
  durable: boolean,
): Promise<void> {
  const file = concatBytes([new Uint8Array(CONTENT_START), ...chunks]);
  const digest = await sha256(file.subarray(CONTENT_START));
  file.set([...SIGNATURE, FORMAT]);
  for (let i = 0; 2 * i < digest.length; i++)
    file[DIGEST_START + i] = Number.parseInt(digest.slice(2 * i, 2 * i + 2), 16);
  await store.put(name, file, durable);
}

/** Stores a tree durably, with its checksum. */
export const writeTree = (store: KeyValueStore, name: string, tree: unknown): Promise<void> =>
  writeEncodedTree(store, name, encodeTreeChunks(tree), true);

export interface TreeFile {
  readonly tree: unknown;
  /** The tree as it was encoded. */
  readonly bytes: Uint8Array;
  /** False for a file of format 1, of which only the structure can be checked. */
  readonly hasChecksum: boolean;
}

/** Resolves with nothing if there is no such file. Throws a `DamagedFileError` that names a damaged one. */
export async function readTreeFile(store: KeyValueStore, name: string): Promise<TreeFile | undefined> {
  const file = await store.get(name);
  if (!file) return undefined;
  const path = store.locate(name);
  const damagedError = () => new DamagedFileError(`${path} is damaged. Restore it from a backup.`);
  const hasChecksum = SIGNATURE.every((byte, i) => file[i] === byte);
  const bytes = hasChecksum ? file.subarray(CONTENT_START) : file;
  if (hasChecksum) {
    const format = file[SIGNATURE.length];
    if (format > FORMAT)
      throw new DamagedFileError(
        `${path} is damaged, or has format ${format}, from a newer Covey; this one reads up to ${FORMAT}. Restore it, or upgrade.`,
      );
    if (format !== FORMAT || (await sha256(bytes)) !== toHex(file.subarray(DIGEST_START, CONTENT_START)))
      throw damagedError();
  }
  try {
    return { tree: decodeTree(bytes), bytes, hasChecksum };
  } catch (error) {
    throw error instanceof CoveyError ? damagedError() : error;
  }
}

/** As `readTreeFile`, for a caller that needs only the tree. */
export const readTree = async <T>(store: KeyValueStore, name: string): Promise<T | undefined> =>
  (await readTreeFile(store, name))?.tree as T | undefined;
