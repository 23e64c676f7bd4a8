import { once } from 'node:events';
import { packError } from '../shared/errors.js';
import { reduceGcFrequency } from '../shared/node/heap.js';
import type { WorkerConfig } from './launcher.js';
import { openWorker } from './worker.js';

// The entry point of a local worker process. Every write is atomic, so it can die at once when its parent is gone.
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
