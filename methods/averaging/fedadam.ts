import { defineMethod } from '../../federation/contract.js';
import { adaptiveAveraging, adaptiveOptions } from '../toolkit/server-optimizers.js';

export default defineMethod({
  name: 'fedadam',
  version: 1,
  summary: 'FedAvg, with Adam on the server.',
  trains: 'any',
  options: adaptiveOptions,
  create: (setup) => adaptiveAveraging(setup, (v, squared, beta2) => beta2 * v + (1 - beta2) * squared),
});
