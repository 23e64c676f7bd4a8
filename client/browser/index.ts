import { ClientProxy } from '../sdk/client-proxy.js';
import type { Client, ClientOptions } from '../sdk/types.js';
import type { StartWorker } from '../sdk/worker-messages.js';

export { CoveyError } from '../../shared/errors.js';
export type * from '../sdk/types.js';

const startWorker: StartWorker = ({ workerUrl }, onMessage, onStop) => {
  // Bundlers find the worker by exactly this form.
  const worker = workerUrl
    ? new Worker(workerUrl, { type: 'module' })
    : new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
  worker.addEventListener('message', ({ data }) => onMessage(data));
  worker.addEventListener('error', (event) => {
    event.preventDefault();
    if (event.message) onStop(`Covey's worker failed: ${event.message}`);
    else onStop(`Covey's worker could not be loaded. Bundle "covey-fl/client/worker", and give its URL as workerUrl.`);
  });
  return { post: (message) => worker.postMessage(message), terminate: () => worker.terminate() };
};

/** Creates a client. Its worker starts on first use. */
export const createClient = (options: ClientOptions): Client => new ClientProxy(options, startWorker);
