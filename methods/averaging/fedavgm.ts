import * as z from 'zod';
import { add, averaging, averagingExtensionPoint, defineMethod, scale, type Tensors } from '../index.js';

/** Hsu et al., "Measuring the Effects of Non-Identical Data Distribution for Federated Visual Classification", 2019. */
export default defineMethod({
  name: 'fedavgm',
  version: 1,
  summary: 'FedAvg, with momentum on the server.',
  trains: 'any',
  extensionPoint: averagingExtensionPoint,
  options: z.strictObject({
    lr: z.number().positive().default(1),
    momentum: z.number().min(0).lt(1).default(0.9),
  }),
  create: (setup) =>
    averaging<Tensors>(setup, {
      serverStep(delta, previousVelocity) {
        const velocity = add(delta, scale(previousVelocity ?? {}, setup.options.momentum));
        return { step: scale(velocity, setup.options.lr), memory: velocity };
      },
    }),
});
