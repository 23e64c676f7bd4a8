import { once } from 'node:events';
import { packError } from '../shared/errors.js';
import { reduceGcFrequency } from '../shared/node/heap.js';
import type { WorkerConfig } from './launcher.js';
import { openWorker } from './worker.js';

// All that a worker writes is atomic, so when the simulation is gone it need not finish its step.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

reduceGcFrequency();

const [{ clients, ...config }] = (await once(process, 'message')) as [WorkerConfig & { clients: string[] }];
try {
  const worker = await openWorker(config);
  await worker.host(clients);
  await worker.close();
  process.exit(0);
} catch (error) {
  process.send?.(packError(error), () => process.exit(1));
}
