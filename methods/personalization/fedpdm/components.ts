import * as z from 'zod';
import type { Compute } from '../../../kernels/index.js';
import { mapRows } from '../../../models/index.js';
import { type HostTensor, records, type Setup, type Tensors, tensors } from '../../index.js';
import { ClassifierSharing } from '../classifier-sharing.js';
import { createConditions } from './conditions.js';
import { createDenoiser, sampleDdim } from './diffusion.js';
import type { FedPdmOptions } from './options.js';

/** What FedPDM's server and clients both work with. */
export function createComponents(setup: Setup<FedPdmOptions>) {
  const sharing = new ClassifierSharing(setup);
  const conditions = createConditions(setup);
  const denoiser = createDenoiser(sharing.width, conditions.count, setup.options.denoiser.hidden ?? sharing.width);
  return {
    ...setup,
    sharing,
    conditions,
    denoiser,
    /** `classes` has an entry for each condition: in a reply the client's row count, and in a request 1 if any client has rows. */
    fields: {
      denoiser: tensors(denoiser.tensors),
      classifier: tensors(sharing.head.tensors),
      classes: records(z.array(z.number().min(0).max(1e12)).length(conditions.count), {
        maxBytes: 32 * conditions.count,
      }),
    },
    async generate(compute: Compute, weights: Tensors, noise: HostTensor, labels: HostTensor): Promise<HostTensor> {
      return (
        await mapRows(compute, weights, { noise, labels }, (rows, pass) => ({
          features: sampleDdim(denoiser.bind(pass), rows.noise, rows.labels),
        }))
      ).features;
    },
  };
}

export type FedPdmComponents = ReturnType<typeof createComponents>;
