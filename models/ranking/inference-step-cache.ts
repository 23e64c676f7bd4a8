import { batchedInputSpecs } from '../../datasets/batches.js';
import type { Workspace } from '../../kernels/engine.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';

/**
 * Runs `body` on a batch. It is traced once for each `name` and set of shapes, so one name must always mean one
 * computation.
 */
export type RunStep = (name: string, batch: Tensors, body: (batch: Traced, pass: Pass) => Traced) => Promise<Tensors>;

/**
 * Lets a model reuse its traced inference steps in later workspaces, such as the next round's. Keep one for each model.
 */
export class InferenceStepCache {
  readonly #traceKeys = new Map<string, object>();

  bind(workspace: Workspace): RunStep {
    const steps = new Map<string, (batch: Tensors) => Promise<Tensors>>();
    return (name, batch, body) => {
      const inputs = batchedInputSpecs(batch);
      const key = JSON.stringify([name, inputs]);
      let step = steps.get(key);
      if (!step) {
        const identity = this.#traceKeys.get(key) ?? {};
        this.#traceKeys.set(key, identity);
        step = workspace.step(inputs, (traced, trace) => body(traced, new Pass(trace)), {
          of: identity,
          settings: null,
        });
        steps.set(key, step);
      }
      return step(batch);
    };
  }
}
