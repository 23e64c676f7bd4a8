import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { byName } from '../records.js';
import { bytesOf, type Tensors } from '../tensor.js';
import { piecesOf } from './files.js';

/** Of the contents, one after another. */
export function digestOf(content: Uint8Array | string | readonly Uint8Array[]): string {
  const hash = createHash('sha256');
  for (const part of [content].flat())
    for (const piece of typeof part === 'string' ? [part] : piecesOf(part)) hash.update(piece);
  return hash.digest('hex');
}

const BYTES_PER_TURN = 2 ** 24;

/** Lets heartbeats through while it works. Unlike Web Crypto, it takes no copy and has no limit of 2 GiB. */
export async function digestInTurns(bytes: Uint8Array): Promise<string> {
  const hash = createHash('sha256');
  for (let start = 0; start < bytes.length; start += BYTES_PER_TURN) {
    if (start > 0) await setImmediate();
    hash.update(bytes.subarray(start, start + BYTES_PER_TURN));
  }
  return hash.digest('hex');
}

/** A SHA-256 over tensors' names, shapes and bytes, and nothing else. */
export class TensorHash {
  readonly #hash = createHash('sha256');

  add(tensors: Tensors): this {
    for (const name of Object.keys(tensors).sort(byName)) {
      this.#hash.update(JSON.stringify([name, tensors[name].shape]));
      for (const piece of piecesOf(bytesOf(tensors[name].data))) this.#hash.update(piece);
    }
    return this;
  }

  hex(): string {
    return this.#hash.digest('hex');
  }
}
