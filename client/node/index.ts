import { fork } from 'node:child_process';
import { once } from 'node:events';
import { ClientProxy } from '../sdk/client-proxy.js';
import type { Client, ClientOptions } from '../sdk/types.js';
import type { StartWorker } from '../sdk/worker-messages.js';

export { CoveyError } from '../../shared/errors.js';
export type * from '../sdk/types.js';

/**
 * The worker is a process, not a thread: native engines print, can crash, and abort a process that exits during their
 * work.
 */
const startProcess: StartWorker = (_options, onMessage, onStop) => {
  const child = fork(new URL('./worker-main.js', import.meta.url), {
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    execArgv: [],
  });
  const exited = once(child, 'exit').catch(() => {});
  child.on('message', onMessage);
  child.on('error', (error) => onStop(`Covey's worker could not run: ${error.message}`));
  child.on('exit', (status, signal) => onStop(`Covey's worker ended with ${signal ?? `status ${status}`}.`));
  const setBusy = (busy: boolean) => {
    // In Bun the channel has no such methods, and follows the child.
    for (const handle of [child, child.channel]) {
      if (busy) handle?.ref?.();
      else handle?.unref?.();
    }
  };
  return {
    post: (message) => void child.send(message, () => {}),
    setBusy,
    onAppIdle(listener) {
      process.on('beforeExit', listener);
      return () => void process.off('beforeExit', listener);
    },
    async terminate() {
      setBusy(true);
      child.kill('SIGKILL');
      await exited;
    },
  };
};

/** Creates a client. Its worker process starts on first use. */
export const createClient = (options: ClientOptions): Client => new ClientProxy(options, startProcess);
