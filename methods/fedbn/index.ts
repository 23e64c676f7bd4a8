import * as z from 'zod';
import { SettingError } from '../../shared/settings.js';
import { withRole } from '../../shared/weights.js';
import { partlyPersonal } from '../common/personal.js';
import { defineMethod } from '../contract.js';

const layerOf = (name: string) => name.slice(0, name.lastIndexOf('.'));

/** Li et al., "FedBN: Federated Learning on Non-IID Features via Local Batch Normalization", 2021. */
export default defineMethod({
  name: 'fedbn',
  version: 1,
  summary: 'FedAvg, but each client keeps its own BatchNorm layers.',
  options: z.strictObject({}),
  create(setup) {
    const norms = new Set(Object.keys(withRole(setup.model.tensors, 'statistic')).map(layerOf));
    if (norms.size === 0)
      throw new SettingError(['model'], '"fedbn" needs BatchNorm. Use "cnn", or "mlp" with batchNorm: true.');
    return partlyPersonal(setup, (name) => norms.has(layerOf(name)));
  },
});
