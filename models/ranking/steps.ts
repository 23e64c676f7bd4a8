import { batchedInputSpecs } from '../../datasets/batches.js';
import type { Workspace } from '../../kernels/engine.js';
import type { Shape } from '../../kernels/graph/shape.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';

// Small parts that the ranking models' steps share.

export const floatInput = (...shape: Shape) => ({ dtype: 'float32', shape }) as const;
export const intInput = (...shape: Shape) => ({ dtype: 'int32', shape }) as const;

/** Runs `body` on a batch. It is traced once for each `name` and each set of shapes, so it must depend on nothing else that changes. */
export type RunStep = (name: string, batch: Tensors, body: (batch: Traced, pass: Pass) => Traced) => Promise<Tensors>;

/** One for each model. It keeps what it has traced from one workspace to the next. */
export class StepCache {
  readonly #traceKeys = new Map<string, object>();

  bind(workspace: Workspace): RunStep {
    const steps = new Map<string, (batch: Tensors) => Promise<Tensors>>();
    return (name, batch, body) => {
      const types = batchedInputSpecs(batch);
      const key = JSON.stringify([name, types]);
      const of = this.#traceKeys.get(key) ?? {};
      const step =
        steps.get(key) ??
        workspace.step(types, (inputs, trace) => body(inputs, new Pass(trace)), { of, settings: null });
      this.#traceKeys.set(key, of);
      steps.set(key, step);
      return step(batch);
    };
  }
}

/** Numbers things in the order in which a batch first mentions them, so that each is worked out once. */
export class Indexer<T> {
  readonly #indices = new Map<T, number>();

  readonly intern = (value: T): number => {
    if (!this.#indices.has(value)) this.#indices.set(value, this.#indices.size);
    return this.#indices.get(value) as number;
  };

  get values(): T[] {
    return [...this.#indices.keys()];
  }
}
