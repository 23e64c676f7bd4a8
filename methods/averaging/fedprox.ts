import * as z from 'zod';
import type { Trace } from '../../kernels/index.js';
import { trainable } from '../../models/index.js';
import { averaging, averagingExtensionPoint, defineMethod, type Tensors, withPrefix } from '../index.js';

const SHARED_PREFIX = 'shared.';

/** The squared distance from the weights in training to their copies under `SHARED_PREFIX`. */
function squaredDistanceToShared(trace: Trace, weights: Tensors) {
  const terms = Object.keys(trainable(weights)).map((name) => {
    const difference = trace.variable(name).sub(trace.variable(SHARED_PREFIX + name));
    return difference.square().sum();
  });
  return terms.reduce((sum, term) => sum.add(term));
}

/** Li et al., "Federated Optimization in Heterogeneous Networks", 2020. */
export default defineMethod({
  name: 'fedprox',
  version: 1,
  summary: 'FedAvg, with a pull toward the shared model while clients train.',
  trains: 'any',
  extensionPoint: averagingExtensionPoint,
  options: z.strictObject({ mu: z.number().min(0).max(1e6).default(0.01) }),
  create: (setup) =>
    averaging(setup, {
      localFitOptions: (weights) => ({
        constants: withPrefix(SHARED_PREFIX, trainable(weights)),
        penalty: ({ trace }) => squaredDistanceToShared(trace, weights).mul(setup.options.mu / 2),
      }),
    }),
});
