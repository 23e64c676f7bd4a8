import { createHash } from 'node:crypto';
import { byName } from '../records.js';
import { bytesOf, type Tensors } from '../tensor.js';
import { piecesOf } from './files.js';

export function digestOf(content: Uint8Array | string): string {
  const hash = createHash('sha256');
  for (const piece of typeof content === 'string' ? [content] : piecesOf(content)) hash.update(piece);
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
