import { rowTypes } from '../../datasets/batches.js';
import type { Workspace } from '../../kernels/engine.js';
import { masked } from '../../kernels/graph/functions.js';
import type { Shape } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { Pass } from '../../models/layer.js';
import type { Tensors } from '../../shared/tensor.js';

// Small parts that the ranking models' steps share.

export const floats = (...shape: Shape) => ({ dtype: 'float32', shape }) as const;
export const ints = (...shape: Shape) => ({ dtype: 'int32', shape }) as const;

/** Runs `body` on a batch. It is traced once for each `name` and each set of shapes, so it must depend on nothing else that changes. */
export type Run = (name: string, batch: Tensors, body: (batch: Traced, pass: Pass) => Traced) => Promise<Tensors>;

/** One for each model. It keeps what it has traced from one workspace to the next. */
export class Runner {
  readonly #recipes = new Map<string, object>();

  on(workspace: Workspace): Run {
    const steps = new Map<string, (batch: Tensors) => Promise<Tensors>>();
    return (name, batch, body) => {
      const types = rowTypes(batch);
      const key = JSON.stringify([name, types]);
      const of = this.#recipes.get(key) ?? {};
      const step =
        steps.get(key) ??
        workspace.step(types, (inputs, trace) => body(inputs, new Pass(trace)), { of, settings: null });
      this.#recipes.set(key, of);
      steps.set(key, step);
      return step(batch);
    };
  }
}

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
  const logits = a.matmul(b, { transposeB: true }).div(temperature);
  const places = a.trace.iota(a.shape[0]);
  const diagonal = places.reshape([-1, 1]).equal(places).cast('float32');
  return infoNce(logits, diagonal, allowed)
    .add(infoNce(logits.transpose(), diagonal, allowed))
    .mean()
    .div(2);
}
