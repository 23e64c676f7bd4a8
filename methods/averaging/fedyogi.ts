import { defineMethod } from '../../federation/contract.js';
import { adaptiveAveraging, adaptiveOptions } from '../toolkit/server-optimizers.js';

export default defineMethod({
  name: 'fedyogi',
  version: 1,
  summary: 'FedAvg, with Yogi on the server: Adam whose step size changes more slowly.',
  trains: 'any',
  options: adaptiveOptions,
  create: (setup) =>
    adaptiveAveraging(setup, (v, squared, beta2) => v - (1 - beta2) * squared * Math.sign(v - squared)),
});
