import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { compareNames } from '../objects.js';
import { asBytes, type Tensors } from '../tensor/tensor.js';
import { splitForIo } from './files.js';

/** The SHA-256 of the content, or of several chunks one after another, in hex. */
export function sha256Sync(content: Uint8Array | string | readonly Uint8Array[]): string {
  const hash = createHash('sha256');
  for (const part of [content].flat())
    for (const chunk of typeof part === 'string' ? [part] : splitForIo(part)) hash.update(chunk);
  return hash.digest('hex');
}

const BYTES_PER_TICK = 2 ** 24;

/**
 * Yields to the event loop as it hashes, so that heartbeats get through. Unlike Web Crypto, it makes no copy and has no
 * limit of 2 GiB.
 */
export async function sha256Incremental(bytes: Uint8Array): Promise<string> {
  const hash = createHash('sha256');
  for (let start = 0; start < bytes.length; start += BYTES_PER_TICK) {
    if (start > 0) await setImmediate();
    hash.update(bytes.subarray(start, start + BYTES_PER_TICK));
  }
  return hash.digest('hex');
}

/** A SHA-256 over tensors' names, shapes and bytes, and nothing else. */
export class TensorHash {
  readonly #hash = createHash('sha256');

  add(tensors: Tensors): this {
    for (const name of Object.keys(tensors).sort(compareNames)) {
      this.#hash.update(JSON.stringify([name, tensors[name].shape]));
      for (const chunk of splitForIo(asBytes(tensors[name].data))) this.#hash.update(chunk);
    }
    return this;
  }

  hex(): string {
    return this.#hash.digest('hex');
  }
}
