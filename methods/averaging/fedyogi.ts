import { adaptiveAveraging, adaptiveOptions, averagingExtensionPoint, defineMethod } from '../index.js';

/** Reddi et al., "Adaptive Federated Optimization", 2021. */
export default defineMethod({
  name: 'fedyogi',
  version: 1,
  summary: 'FedAvg, with Yogi on the server: Adam whose step size changes more slowly.',
  trains: 'any',
  extensionPoint: averagingExtensionPoint,
  options: adaptiveOptions,
  create: (setup) =>
    adaptiveAveraging(setup, (v, squared, beta2) => v - (1 - beta2) * squared * Math.sign(v - squared)),
});
