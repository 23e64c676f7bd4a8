import { Worker } from 'node:worker_threads';
import { type PackedError, unpackError } from '../../shared/errors.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues } from '../../shared/records.js';
import { type Tensors, withData } from '../../shared/tensor.js';
import type { Backend, BackendInfo, BackendName } from '../backend.js';
import { disableTelemetry } from './backends.js';

export type Call = Exclude<keyof Backend, 'info'>;
export type Answer = { value: unknown } | { error: PackedError };

export interface ThreadData {
  name: BackendName;
  /** Becomes 1 when the thread has left native code for good. */
  closed: Int32Array;
}

/** Steps that may be queued on the thread while the caller prepares the next batch. */
const MAX_AHEAD = 4;
const EXIT_WAIT_MS = 30_000;

/** Posting a view copies its whole buffer, so a small view of a large one is cut out first. */
const compact = (tensors: Tensors): Tensors =>
  mapValues(tensors, (tensor) =>
    tensor.data.byteLength < tensor.data.buffer.byteLength ? withData(tensor, tensor.data.slice()) : tensor,
  );

/** A back end on a thread of its own. Both native engines block their caller, and the caller has heartbeats to keep. */
export async function threadBackend(name: BackendName): Promise<Backend> {
  disableTelemetry();
  const closed = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(packagePath('dist', 'kernels', 'node', 'thread-main.js'), {
    workerData: { name, closed } satisfies ThreadData,
    execArgv: [],
  });

  // Answers come in the order of the calls.
  const waiting: ((answer: Answer) => void)[] = [];
  let stopped: Answer | undefined;
  const stop = (message: string) => {
    stopped ??= { error: { code: 'failed', message } };
    process.off('exit', closeBeforeExit);
    for (const settle of waiting.splice(0)) settle(stopped);
  };
  const next = () => new Promise<Answer>((resolve) => (stopped ? resolve(stopped) : waiting.push(resolve)));
  const send = (call: Call, ...args: unknown[]) => {
    worker.postMessage([call, args]);
    return next();
  };
  const unwrap = async <T>(pending: Promise<Answer>): Promise<T> => {
    const answer = await pending;
    if ('error' in answer) throw unpackError(answer.error);
    return answer.value as T;
  };

  // A process aborts if it exits while a thread is inside ONNX Runtime or Dawn.
  const closeBeforeExit = () => {
    worker.postMessage(['close', []]);
    Atomics.wait(closed, 0, 0, EXIT_WAIT_MS);
  };
  process.on('exit', closeBeforeExit);
  worker.on('message', (answer: Answer) => waiting.shift()?.(answer));
  worker.on('error', (error) => stop(`The compute thread failed: ${error.message}`));
  worker.on('exit', () => stop('The compute thread has stopped.'));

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
      await worker.terminate();
    },
  };
}
