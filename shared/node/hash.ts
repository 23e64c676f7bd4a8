import { createHash } from 'node:crypto';
import { byName } from '../records.js';
import { bytesOf, type Tensors } from '../tensor.js';

export const digestOf = (content: Uint8Array | string): string => createHash('sha256').update(content).digest('hex');

/** A SHA-256 over tensors' names, shapes and bytes, and nothing else. */
export class TensorHash {
  readonly #hash = createHash('sha256');

  add(tensors: Tensors): this {
    for (const name of Object.keys(tensors).sort(byName)) {
      this.#hash.update(JSON.stringify([name, tensors[name].shape])).update(bytesOf(tensors[name].data));
    }
    return this;
  }

  hex(): string {
    return this.#hash.digest('hex');
  }
}
