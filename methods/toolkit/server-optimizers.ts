import * as z from 'zod';
import type { Domain, Setup } from '../../federation/contract.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { zerosLike, zipWith } from '../../shared/tensor/weights.js';
import { averaging } from './averaging.js';

/** The options that `adaptiveAveraging` reads. `tau` bounds the step where the second moment is near 0. */
export const adaptiveOptions = z.strictObject({
  lr: z.number().positive().default(0.01),
  beta1: z.number().min(0).lt(1).default(0.9),
  beta2: z.number().min(0).lt(1).default(0.99),
  tau: z.number().positive().default(1e-3),
});

/**
 * `averaging` with an adaptive server optimiser and no bias correction, after Reddi et al., "Adaptive Federated
 * Optimization", 2021. The paper's optimisers differ only in how the second moment `v` follows the squared change.
 */
export function adaptiveAveraging(
  setup: Setup<z.output<typeof adaptiveOptions>, Domain>,
  updateSecondMoment: (v: number, squared: number, beta2: number) => number,
) {
  const { lr, beta1, beta2, tau } = setup.options;
  return averaging<{ m: Tensors; v: Tensors }>(setup, {
    serverStep(delta, previous = { m: zerosLike(delta), v: zipWith(delta, delta, () => tau ** 2) }) {
      const m = zipWith(previous.m, delta, (old, change) => beta1 * old + (1 - beta1) * change);
      const v = zipWith(previous.v, delta, (old, change) => updateSecondMoment(old, change ** 2, beta2));
      return {
        step: zipWith(m, v, (firstMoment, secondMoment) => (lr * firstMoment) / (Math.sqrt(secondMoment) + tau)),
        memory: { m, v },
      };
    },
  });
}
