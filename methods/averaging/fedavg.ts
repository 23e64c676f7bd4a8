import * as z from 'zod';
import { averaging, averagingExtensionPoint, defineMethod } from '../index.js';

/** McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", 2017. */
export default defineMethod({
  name: 'fedavg',
  version: 1,
  summary: 'Clients train the shared model; the server averages their changes by data size.',
  trains: 'any',
  extensionPoint: averagingExtensionPoint,
  options: z.strictObject({}),
  create: (setup) => averaging(setup),
});
