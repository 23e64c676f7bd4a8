import { onAbort } from '../shared/async/abort.js';
import type { DisposerStack } from '../shared/async/disposer-stack.js';
import type { Frontend } from './frontend.js';

/** A process that outlives any one job: a queue server, or a relay. */
export interface Daemon extends Pick<Frontend, 'address' | 'open'> {
  /** Settles when its main loop has ended, by itself or after `close`. */
  readonly stopped: Promise<void>;
  close(): Promise<void>;
}

/** Runs `mainLoop`, and then `disposers`. The loop must end when its signal aborts, on `close` or with `stopSignal`. */
export function startDaemon(
  { address, open }: Frontend,
  disposers: DisposerStack,
  mainLoop: (closeSignal: AbortSignal) => Promise<void>,
  stopSignal?: AbortSignal,
): Daemon {
  const closeRequested = new AbortController();
  disposers.add(onAbort(stopSignal, () => closeRequested.abort()));
  const stopped = mainLoop(closeRequested.signal).finally(() => disposers.dispose());
  return {
    address,
    open,
    stopped,
    close() {
      closeRequested.abort();
      return stopped;
    },
  };
}
