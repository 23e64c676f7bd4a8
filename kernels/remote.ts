import { type PackedError, packError, unpackError } from '../shared/errors.js';
import { mapValues } from '../shared/records.js';
import { type Tensors, withData } from '../shared/tensor.js';
import { Turns } from '../shared/turns.js';
import type { Backend, BackendInfo } from './backend.js';

export type Call = readonly [name: Exclude<keyof Backend, 'info' | 'isLost'>, args: unknown[]];
export type Answer = { value: unknown } | { error: PackedError };

/** The caller's end of a thread that `serveBackend` runs on. */
export interface Thread {
  post(call: Call): void;
  listen(onAnswer: (answer: Answer) => void, onStop: (why: string) => void): void;
  terminate(): unknown;
}

/** Steps that may be queued on the thread while the caller prepares the next batch. */
const MAX_AHEAD = 4;

/** Posting a view copies its whole buffer, so a small view of a large one is cut out first. */
const compact = (tensors: Tensors): Tensors =>
  mapValues(tensors, (tensor) =>
    tensor.data.byteLength < tensor.data.buffer.byteLength ? withData(tensor, tensor.data.slice()) : tensor,
  );

/** A back end on a thread of its own. Every engine blocks its caller, and the caller has heartbeats to keep. */
export async function remoteBackend(thread: Thread): Promise<Backend> {
  // Answers come in the order of the calls.
  const waiting: ((answer: Answer) => void)[] = [];
  let stopped: Answer | undefined;
  thread.listen(
    (answer) => waiting.shift()?.(answer),
    (message) => {
      stopped ??= { error: { code: 'lost', message } };
      for (const settle of waiting.splice(0)) settle(stopped);
    },
  );
  const next = () => new Promise<Answer>((resolve) => (stopped ? resolve(stopped) : waiting.push(resolve)));
  const send = (name: Call[0], ...args: unknown[]) => {
    thread.post([name, args]);
    return next();
  };
  const unwrap = async <T>(pending: Promise<Answer>): Promise<T> => {
    const answer = await pending;
    if ('error' in answer) throw unpackError(answer.error);
    return answer.value as T;
  };

  const info = await unwrap<BackendInfo>(next());
  const silent = new Set<number>();
  /** Unawaited runs by store, so that one's failure reaches the task that caused it and no other. */
  const ahead = new Map<number, Promise<Answer>[]>();
  const catchUp = async (store: number, allowed: number) => {
    const runs = ahead.get(store) ?? [];
    for (const run of runs.splice(0, Math.max(0, runs.length - allowed))) await unwrap(run);
  };
  return {
    info,
    compile(program, graph) {
      if (Object.keys(graph.outputs).length === 0) silent.add(program);
      return unwrap(send('compile', program, graph));
    },
    write: (store, tensors) => unwrap(send('write', store, compact(tensors))),
    allocate: (store, specs) => unwrap(send('allocate', store, specs)),
    selectRows: (store, names, rows) => unwrap(send('selectRows', store, names, rows)),
    async run(program, store, inputs) {
      await catchUp(store, silent.has(program) ? MAX_AHEAD : 0);
      const answer = send('run', program, store, compact(inputs));
      if (!silent.has(program)) return unwrap(answer);
      ahead.set(store, [...(ahead.get(store) ?? []), answer]);
      return {};
    },
    async read(store, names) {
      await catchUp(store, 0);
      return unwrap(send('read', store, names));
    },
    release(handle) {
      silent.delete(handle);
      ahead.delete(handle);
      return unwrap(send('release', handle));
    },
    async close() {
      await send('close');
      await thread.terminate();
    },
  };
}

/**
 * The thread's side. Returns the function to hand each call to. `onEnd` is called when the back end has closed, or
 * could not open.
 */
export function serveBackend(
  open: () => Promise<Backend>,
  answer: (answer: Answer) => void,
  onEnd: () => void,
): (call: Call) => void {
  const turns = new Turns();
  let backend: Backend | undefined;
  void turns.take(async () => {
    try {
      backend = await open();
      answer({ value: backend.info });
    } catch (error) {
      answer({ error: packError(error) });
      onEnd();
    }
  });
  return ([name, args]) =>
    void turns.take(async () => {
      if (!backend) return;
      try {
        answer({ value: await Reflect.apply(backend[name], backend, args) });
      } catch (error) {
        answer({ error: { ...packError(error), ...((await backend.isLost?.()) && { code: 'lost' }) } });
      }
      if (name !== 'close') return;
      backend = undefined;
      onEnd();
    });
}
