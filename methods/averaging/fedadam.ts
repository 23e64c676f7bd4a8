import { adaptiveAveraging, adaptiveOptions, averagingExtensionPoint, defineMethod } from '../index.js';

/** Reddi et al., "Adaptive Federated Optimization", 2021. */
export default defineMethod({
  name: 'fedadam',
  version: 1,
  summary: 'FedAvg, with Adam on the server.',
  trains: 'any',
  extensionPoint: averagingExtensionPoint,
  options: adaptiveOptions,
  create: (setup) => adaptiveAveraging(setup, (v, squared, beta2) => beta2 * v + (1 - beta2) * squared),
});
