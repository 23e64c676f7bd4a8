import { once } from 'node:events';
import { packError } from '../shared/errors.js';
import { collectLessOften } from '../shared/node/heap.js';
import { openWorker } from './worker.js';
import type { Orders } from './workers.js';

// All that a worker writes is atomic, so when the simulation is gone it need not finish its step.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

collectLessOften();

const [{ clients, ...orders }] = (await once(process, 'message')) as [Orders & { clients: string[] }];
try {
  const worker = await openWorker(orders);
  await worker.host(clients);
  await worker.close();
  process.exit(0);
} catch (error) {
  process.send?.(packError(error), () => process.exit(1));
}
