import * as z from 'zod';
import { defineMethod, task } from '../federation/contract.js';
import { tensors } from '../federation/fields.js';
import { range } from '../shared/math.js';
import { mapValues } from '../shared/objects.js';
import { float32, type Tensors } from '../shared/tensor/tensor.js';

const LAYERS = 33;
const LENGTH = 2 ** 24;
export const LARGE_MODEL_BYTES = 4 * LAYERS * LENGTH;

const specs = Object.fromEntries(
  range(LAYERS).map((i) => [`layer${i}`, { dtype: 'float32', shape: [LENGTH] } as const]),
);
const valueAt = (name: string, i: number) => ((i + Number(name.slice('layer'.length))) % 251) / 16;

/**
 * A stand-in for a model of over 2 GiB. It trains nothing: clients send it back, and the server checks every value of
 * the mean.
 */
export default defineMethod({
  name: 'large-model',
  version: 1,
  summary: 'Sends a very large model down and up.',
  options: z.strictObject({}),
  create() {
    const fields = { weights: tensors(specs) };
    const echo = task({ name: 'echo', request: fields, reply: fields, run: async (reply) => ({ reply }) });
    const createLayer = (name: string) => float32(new Float32Array(LENGTH).map((_, i) => valueAt(name, i)));
    return {
      tasks: [echo],
      initial: (): { weights: Tensors } => ({ weights: mapValues(specs, (_, name) => createLayer(name)) }),
      async round(state, federation) {
        const { weights } = await federation.mean(echo, state);
        for (const name of Object.keys(specs)) {
          const expected = createLayer(name).data;
          if (weights[name].data.some((value, i) => value !== expected[i]))
            throw new Error(`${name} came back changed`);
        }
        return { weights };
      },
      model: ({ weights }) => weights,
    };
  },
});
