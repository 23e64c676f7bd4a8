import { z } from 'zod';
import { defineMethod, task } from '../../methods/contract.js';
import { tensors } from '../../shared/fields.js';
import { mapValues, range } from '../../shared/records.js';
import { float32, type TensorSpecs, type Tensors } from '../../shared/tensor.js';
import { zipWith } from '../../shared/weights.js';

const specs: TensorSpecs = {
  ...Object.fromEntries(range(25).map((i) => [`layer${i}`, { dtype: 'float32', shape: [1e6] }])),
  mark: { dtype: 'float32', shape: [1] },
};

export const idleModel = (): Tensors =>
  mapValues(specs, ({ shape: [length] }, name) => {
    const values = new Float32Array(length);
    for (let i = 0; i < length; i++) values[i] = Math.sin(i + name.length);
    return float32(values);
  });

/**
 * A stand-in for FedAvg on a model of 100 MB. It trains nothing: client number k sends the model back with k added to
 * its `mark`, and has the weight k, so the mean shows whether every reply was counted, and counted rightly.
 */
export default defineMethod({
  name: 'idle',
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
        return { reply: { weights: zipWith(weights, { mark: weights.mark }, (x) => x + k) }, weight: k };
      },
    });
    return {
      tasks: [echo],
      initial: (): { weights: Tensors } => ({ weights: idleModel() }),
      round: (state, federation) => federation.mean(echo, state),
      model: ({ weights }) => weights,
    };
  },
});
