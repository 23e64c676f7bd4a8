import { onAbort } from '../shared/async/abort.js';
import { DisposerStack } from '../shared/async/disposer-stack.js';
import type { Frontend } from './frontend.js';
import { lockFolder } from './storage/run-folder.js';

/** A server that outlives its jobs, or a relay. */
export interface Daemon extends Pick<Frontend, 'address' | 'open'> {
  /** Settles when its work has ended, or after `close`. */
  readonly stopped: Promise<void>;
  close(): Promise<void>;
}

/** Holds a folder, and a station in it, until `work` ends. That must end once its signal aborts, as it does when `stopSignal` does. */
export function startDaemon(
  folder: string,
  open: () => Promise<Frontend>,
  work: (frontend: Frontend, closeSignal: AbortSignal) => Promise<void>,
  stopSignal?: AbortSignal,
): Promise<Daemon> {
  return DisposerStack.disposeOnError(async (disposers) => {
    disposers.add(lockFolder(folder));
    const frontend = await open();
    const closing = new AbortController();
    disposers.add(() => frontend.close());
    disposers.add(onAbort(stopSignal, () => closing.abort()));
    const stopped = work(frontend, closing.signal).finally(() => disposers.dispose());
    return {
      address: frontend.address,
      open: frontend.open,
      stopped,
      close() {
        closing.abort();
        return stopped;
      },
    };
  });
}
