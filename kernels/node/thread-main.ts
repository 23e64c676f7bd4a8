import { on } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { packError } from '../../shared/errors.js';
import { openBackend } from './backends.js';
import type { Answer, Call, ThreadData } from './thread.js';

const port = parentPort as MessagePort;
const { name, closed } = workerData as ThreadData;
const calls = on(port, 'message') as AsyncIterable<[[Call, unknown[]]]>;
const answer = (message: Answer) => port.postMessage(message);

try {
  const backend = await openBackend(name);
  answer({ value: backend.info });
  for await (const [[call, args]] of calls) {
    try {
      answer({ value: await Reflect.apply(backend[call], backend, args) });
    } catch (error) {
      answer({ error: packError(error) });
    }
    if (call === 'close') break;
  }
} catch (error) {
  answer({ error: packError(error) });
} finally {
  Atomics.store(closed, 0, 1);
  Atomics.notify(closed, 0);
  port.close();
}
