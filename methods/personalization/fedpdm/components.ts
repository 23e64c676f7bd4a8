import * as z from 'zod';
import type { Setup } from '../../../federation/contract.js';
import { records, tensors } from '../../../federation/fields.js';
import type { Compute } from '../../../kernels/engine.js';
import { mapRows } from '../../../models/training/map-batches.js';
import type { HostTensor, Tensors } from '../../../shared/tensor/tensor.js';
import { FeatureSharing } from '../feature-sharing.js';
import { createDenoiser, sampleDdim } from './diffusion.js';
import type { FedPdmOptions } from './options.js';

/** What both halves of FedPDM work with. */
export function createComponents(setup: Setup<FedPdmOptions>) {
  const sharing = new FeatureSharing(setup);
  const denoiser = createDenoiser(sharing.width, sharing.classes, setup.options.denoiser.hidden ?? sharing.width);
  return {
    ...setup,
    sharing,
    denoiser,
    /** The two models that travel, and a figure for each class: rows held on the way up, and 1 if anyone holds it on the way down. */
    fields: {
      denoiser: tensors(denoiser.tensors),
      classifier: tensors(sharing.head.tensors),
      classes: records(z.array(z.number().min(0).max(1e12)).length(sharing.classes), {
        maxBytes: 32 * sharing.classes,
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
