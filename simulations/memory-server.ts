import type { ClientStorage } from '../client/state/storage.js';
import type { Transport } from '../client/transport/transport.js';
import { Authenticator } from '../server/access/authenticator.js';
import { RunRouter } from '../server/rpc/run-router.js';
import { type RunHandle, startRun } from '../server/run/lifecycle.js';
import { openRun, type RunOptions } from '../server/run/open-run.js';
import { createMemoryRunStorage } from '../server/storage/memory-stores.js';
import type { RunStorage } from '../server/storage/store-interfaces.js';
import { createFederationCalls } from '../server/transport/call-table.js';
import { DisposerStack } from '../shared/async/disposer-stack.js';
import { createMemoryTransport } from './memory-transport.js';

export interface MemoryServerOptions extends Omit<RunOptions, 'term' | 'storedAs'> {
  /** Pass an earlier server's `memoryStorage` to resume its run. */
  readonly memoryStorage?: RunStorage;
}

export interface MemoryServer extends RunHandle {
  readonly memoryStorage: RunStorage;
  /** Opens a connection for a client. A client's name belongs to its key, which needs at least 32 characters. */
  connect(key: string): Required<Transport>;
}

/**
 * The real server for clients in this process, with no socket, TLS, database or synced file. The `out` folder gets only
 * the open round's payloads and the run's outputs, such as the model.
 */
export async function startMemoryServer(options: MemoryServerOptions): Promise<MemoryServer> {
  const { memoryStorage = createMemoryRunStorage() } = options;
  const router = new RunRouter({ moreJobs: false });
  const calls = createFederationCalls(new Authenticator({ open: true }), router);
  const closed = new AbortController();
  const handle = await DisposerStack.disposeOnError(async (disposers) => {
    const run = await openRun({ ...options, memoryStorage }, disposers);
    disposers.add(() => {
      closed.abort();
      router.setRun(undefined);
    });
    router.setRun(run);
    return startRun(run, disposers);
  });
  return { ...handle, memoryStorage, connect: (key) => createMemoryTransport(calls, closed.signal, key) };
}

/** What one client stores, in place of its state folder. */
export function createMemoryClientStorage(name: string): ClientStorage {
  const stores = new Map<string, Map<string, Uint8Array>>();
  return {
    name,
    openStore(...path) {
      const values = stores.get(path.join('/')) ?? new Map<string, Uint8Array>();
      stores.set(path.join('/'), values);
      return {
        locate: (key) => [name, ...path, key].join('/'),
        get: async (key) => values.get(key)?.slice(),
        put: async (key, bytes) => void values.set(key, new Uint8Array(bytes)),
        list: async () => [...values.keys()],
        delete: async (key) => void values.delete(key),
      };
    },
  };
}
