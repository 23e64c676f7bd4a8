import * as z from 'zod';
import { defineMethod, task } from '../federation/contract.js';
import { tensors } from '../federation/fields.js';
import { range } from '../shared/math.js';
import { mapValues } from '../shared/objects.js';
import { float32, type TensorSpecs, type Tensors } from '../shared/tensor/tensor.js';

const specs: TensorSpecs = Object.fromEntries(range(25).map((i) => [`layer${i}`, { dtype: 'float32', shape: [1e6] }]));

export const createModel100Mb = (): Tensors =>
  mapValues(specs, ({ shape: [length] }, name) => {
    const values = new Float32Array(length);
    for (let i = 0; i < length; i++) values[i] = Math.sin(i + Number(name.slice('layer'.length)));
    return float32(values);
  });

/** With `amount` added to the first value of each tensor. */
export const offsetFirstValues = (weights: Tensors, amount: number): Tensors =>
  mapValues(weights, ({ data }) => {
    const copy = data.slice();
    copy[0] += amount;
    return float32(copy);
  });

/**
 * A stand-in for FedAvg on a model of 100 MB. It trains nothing: client k adds k to the first value of each tensor and
 * replies with the weight k, so the mean shows whether every reply was counted correctly. No two tensors are equal, as
 * after real training, because Flower's SuperLink would send equal ones only once.
 */
export default defineMethod({
  name: 'aggregation-only',
  version: 1,
  summary: 'Averages a large model that nobody trains.',
  options: z.strictObject({}),
  create() {
    const fields = { weights: tensors(specs) };
    const echo = task({
      name: 'echo',
      request: fields,
      reply: fields,
      async run({ weights }, { id }) {
        const k = Number(id.split('-')[1]);
        return { reply: { weights: offsetFirstValues(weights, k) }, weight: k };
      },
    });
    return {
      tasks: [echo],
      initial: (): { weights: Tensors } => ({ weights: createModel100Mb() }),
      round: (state, federation) => federation.mean(echo, state),
      model: ({ weights }) => weights,
    };
  },
});
