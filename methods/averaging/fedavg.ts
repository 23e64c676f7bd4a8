import { defineMethod } from '../../federation/contract.js';
import { averaging, averagingOptions } from '../toolkit/averaging.js';

/** McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", 2017. */
export default defineMethod({
  name: 'fedavg',
  version: 1,
  summary: 'Clients train the shared model; the server averages their changes by data size.',
  trains: 'any',
  options: averagingOptions,
  create: (setup) => averaging(setup),
});
