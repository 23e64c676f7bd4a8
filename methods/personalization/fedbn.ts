import * as z from 'zod';
import { defineMethod, filterByRole, partialAveraging, SettingError } from '../index.js';

const layerName = (name: string) => name.slice(0, name.lastIndexOf('.'));

/** Li et al., "FedBN: Federated Learning on Non-IID Features via Local Batch Normalization", 2021. */
export default defineMethod({
  name: 'fedbn',
  version: 1,
  summary: 'FedAvg, but each client keeps its own BatchNorm layers.',
  options: z.strictObject({}),
  create(setup) {
    const batchNormLayers = new Set(Object.keys(filterByRole(setup.model.tensors, 'statistic')).map(layerName));
    if (batchNormLayers.size === 0)
      throw new SettingError(['model'], '"fedbn" needs BatchNorm. Use "cnn", or "mlp" with batchNorm: true.');
    return partialAveraging(setup, (name) => batchNormLayers.has(layerName(name)));
  },
});
