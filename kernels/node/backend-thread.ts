import { Worker } from 'node:worker_threads';
import { packagePath } from '../../shared/node/files.js';
import type { Backend, BackendName, BackendOptions } from '../backend.js';
import { type BackendRequest, connectRemoteBackend } from '../remote-backend.js';
import { disableTelemetry } from './backends.js';

export interface BackendThreadData {
  name: BackendName;
  options: BackendOptions;
  /** Shared memory that becomes 1 once the thread has closed its back end and will run no more native code. */
  closed: Int32Array;
}

const EXIT_WAIT_MS = 30_000;

/** Opens a back end on a new worker thread. */
export function openThreadBackend(name: BackendName, options: BackendOptions = {}): Promise<Backend> {
  disableTelemetry();
  const closed = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(packagePath('dist', 'kernels', 'node', 'backend-thread-main.js'), {
    workerData: { name, options, closed } satisfies BackendThreadData,
    execArgv: [],
  });
  const post = (call: BackendRequest) => worker.postMessage(call);

  // A process aborts if it exits while a thread is inside ONNX Runtime or Dawn.
  const closeBeforeExit = () => {
    post(['close', []]);
    Atomics.wait(closed, 0, 0, EXIT_WAIT_MS);
  };
  process.on('exit', closeBeforeExit);
  worker.on('exit', () => process.off('exit', closeBeforeExit));
  return connectRemoteBackend({
    post,
    listen(onAnswer, onStop) {
      worker.on('message', onAnswer);
      worker.on('error', (error) => onStop(`The compute thread failed: ${error.message}`));
      worker.on('exit', () => onStop('The compute thread has stopped.'));
    },
    terminate: () => worker.terminate(),
  });
}
