import type { Layer } from './layer.js';

/** One of the consecutive parts of a network. Its tensors have the names that they have in the whole network. */
export interface Stage extends Layer {
  readonly name: string;
}
