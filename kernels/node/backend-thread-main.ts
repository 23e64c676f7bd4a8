import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { serveBackend } from '../remote-backend.js';
import type { BackendThreadData } from './backend-thread.js';
import { openBackend } from './backends.js';
import { deviceCache } from './device-cache.js';

const port = parentPort as MessagePort;
const { name, options, closed } = workerData as BackendThreadData;

function end(): void {
  Atomics.store(closed, 0, 1);
  Atomics.notify(closed, 0);
  port.close();
}

port.on(
  'message',
  serveBackend(
    () => openBackend(name, { ...options, cache: deviceCache }),
    (answer) => port.postMessage(answer),
    end,
  ),
);
