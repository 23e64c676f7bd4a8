import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { trainable } from '../../models/nn/layer.js';
import { withPrefix } from '../../shared/objects.js';
import { averaging, averagingOptions } from '../toolkit/averaging.js';

/** Li et al., "Federated Optimization in Heterogeneous Networks", 2020. */
export default defineMethod({
  name: 'fedprox',
  version: 1,
  summary: 'FedAvg, with a pull toward the shared model while clients train.',
  trains: 'any',
  options: averagingOptions.extend({ mu: z.number().min(0).max(1e6).default(0.01) }),
  create: (setup) =>
    averaging(setup, {
      localFitOptions: (weights) => ({
        constants: withPrefix('shared.', trainable(weights)),
        penalty: ({ trace }) =>
          Object.keys(trainable(weights))
            .map((name) =>
              trace
                .variable(name)
                .sub(trace.variable(`shared.${name}`))
                .square()
                .sum(),
            )
            .reduce((a, b) => a.add(b))
            .mul(setup.options.mu / 2),
      }),
    }),
});
