import { Mutex } from '../shared/async/mutex.js';
import { type PackedError, packError, unpackError } from '../shared/errors.js';
import { freeLargeBuffer, isLargeBuffer } from '../shared/free-buffer.js';
import { mapValues } from '../shared/objects.js';
import { type Tensors, withData } from '../shared/tensor/tensor.js';
import { type Backend, readStores, type StoreRead } from './backend.js';

export type BackendRequest = readonly [name: Exclude<keyof Backend, 'info' | 'fusedOps' | 'isLost'>, args: unknown[]];
export type BackendResponse = { value: unknown } | { error: PackedError };

/** The caller's end of a thread that `serveBackend` runs on. */
export interface BackendThread {
  post(call: BackendRequest): void;
  listen(onResponse: (response: BackendResponse) => void, onStop: (reason: string) => void): void;
  terminate(): unknown;
}

/** Steps that may be queued on the thread while the caller prepares the next batch. */
const MAX_PIPELINED_RUNS = 4;

/** Posting a view copies its whole buffer, so a small view of a large one is cut out first. */
const compactViews = (tensors: Tensors): Tensors =>
  mapValues(tensors, (tensor) =>
    tensor.data.byteLength < tensor.data.buffer.byteLength ? withData(tensor, tensor.data.slice()) : tensor,
  );

/**
 * A proxy for a back end on another thread. Computing blocks its thread, and the caller's must stay free to send
 * heartbeats.
 */
export async function connectRemoteBackend(thread: BackendThread): Promise<Backend> {
  // Responses come in the order of the calls.
  const resolvers: ((response: BackendResponse) => void)[] = [];
  let stopped: BackendResponse | undefined;
  thread.listen(
    (response) => resolvers.shift()?.(response),
    (message) => {
      stopped ??= { error: { code: 'lost', message } };
      for (const resolveCall of resolvers.splice(0)) resolveCall(stopped);
    },
  );
  const nextResponse = () =>
    new Promise<BackendResponse>((resolve) => (stopped ? resolve(stopped) : resolvers.push(resolve)));
  const send = (name: BackendRequest[0], ...args: unknown[]) => {
    thread.post([name, args]);
    return nextResponse();
  };
  const unwrap = async <T>(pending: Promise<BackendResponse>): Promise<T> => {
    const response = await pending;
    if ('error' in response) throw unpackError(response.error);
    return response.value as T;
  };

  const description = await unwrap<Pick<Backend, 'info' | 'fusedOps'>>(nextResponse());
  const outputlessPrograms = new Set<number>();
  /** Unawaited runs by store, so that one's failure reaches the task that caused it and no other. */
  const pendingRuns = new Map<number, Promise<BackendResponse>[]>();
  const awaitPendingRuns = async (store: number, maxPending: number) => {
    const runs = pendingRuns.get(store) ?? [];
    for (const run of runs.splice(0, Math.max(0, runs.length - maxPending))) await unwrap(run);
  };
  return {
    ...description,
    compile(program, graph, threads, memoryBytes) {
      if (Object.keys(graph.outputs).length === 0) outputlessPrograms.add(program);
      return unwrap(send('compile', program, graph, threads, memoryBytes));
    },
    write: (store, tensors) => unwrap(send('write', store, compactViews(tensors))),
    allocate: (store, specs) => unwrap(send('allocate', store, specs)),
    selectRows: (store, names, rows) => unwrap(send('selectRows', store, names, rows)),
    async run(program, store, inputs) {
      // Each queued step holds a copy of its batch, so a large batch waits for the step before it.
      const canQueue =
        outputlessPrograms.has(program) && !Object.values(inputs).some(({ data }) => isLargeBuffer(data));
      await awaitPendingRuns(store, canQueue ? MAX_PIPELINED_RUNS : 0);
      const response = send('run', program, store, compactViews(inputs));
      if (!outputlessPrograms.has(program)) return unwrap(response);
      pendingRuns.set(store, [...(pendingRuns.get(store) ?? []), response]);
      return {};
    },
    async read(store, names) {
      await awaitPendingRuns(store, 0);
      return unwrap(send('read', store, names));
    },
    async readMany(reads) {
      // The runs stay on the list, so that a failure also reaches the store's own `read`.
      for (const run of reads.flatMap(({ store }) => pendingRuns.get(store) ?? [])) await unwrap(run);
      return unwrap(send('readMany', reads));
    },
    release(handle) {
      outputlessPrograms.delete(handle);
      pendingRuns.delete(handle);
      return unwrap(send('release', handle));
    },
    async close() {
      await send('close');
      await thread.terminate();
    },
  };
}

/**
 * The other thread's side of `connectRemoteBackend`. Returns the handler for its requests. `onEnd` is called when the
 * back end has closed, or could not open.
 */
export function serveBackend(
  open: () => Promise<Backend>,
  respond: (response: BackendResponse) => void,
  onEnd: () => void,
): (call: BackendRequest) => void {
  const mutex = new Mutex();
  let backend: Backend | undefined;
  void mutex.runExclusive(async () => {
    try {
      backend = await open();
      respond({ value: { info: backend.info, fusedOps: backend.fusedOps } });
    } catch (error) {
      respond({ error: packError(error) });
      onEnd();
    }
  });
  return ([name, args]) =>
    void mutex.runExclusive(async () => {
      if (!backend) return;
      try {
        const value =
          name === 'readMany'
            ? await readStores(backend, args[0] as StoreRead[])
            : await Reflect.apply(backend[name], backend, args);
        respond({ value });
        // A step's inputs are this thread's own copies.
        if (name === 'run') for (const { data } of Object.values(args[2] as Tensors)) freeLargeBuffer(data);
      } catch (error) {
        const packed = packError(error);
        if (await backend.isLost?.()) packed.code = 'lost';
        respond({ error: packed });
      }
      if (name !== 'close') return;
      backend = undefined;
      onEnd();
    });
}
