import { masked } from '../../kernels/graph/functions.js';
import type { Shape } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';

// Small parts that the ranking models' steps share.

export const floats = (...shape: Shape) => ({ dtype: 'float32', shape }) as const;
export const ints = (...shape: Shape) => ({ dtype: 'int32', shape }) as const;

/** Numbers things in the order in which a batch first mentions them, so that each is worked out once. */
export class Numbering<T> {
  readonly #numbers = new Map<T, number>();

  readonly of = (thing: T): number => {
    if (!this.#numbers.has(thing)) this.#numbers.set(thing, this.#numbers.size);
    return this.#numbers.get(thing) as number;
  };

  get all(): T[] {
    return [...this.#numbers.keys()];
  }
}

/** InfoNCE for each row of `logits`, averaged over the columns that `positive` marks, among those that `allowed` does. */
export function infoNce(logits: Tensor, positive: Tensor, allowed?: Tensor): Tensor {
  const logShares = (allowed ? masked(logits, allowed) : logits).logSoftmax();
  return logShares
    .mul(positive)
    .sum({ axis: -1 })
    .div(positive.sum({ axis: -1 }).maximum(1))
    .neg();
}

/** The same in both directions, between rows of `a` and `b` that belong together by their place. They have a length of 1. */
export function pairedInfoNce(a: Tensor, b: Tensor, temperature: number, allowed?: Tensor): Tensor {
  const [logits, places] = [a.matmul(b, { transposeB: true }).div(temperature), a.trace.iota(a.shape[0])];
  const diagonal = places.reshape([-1, 1]).equal(places).cast('float32');
  return infoNce(logits, diagonal, allowed)
    .add(infoNce(logits.transpose(), diagonal, allowed))
    .mean()
    .div(2);
}
