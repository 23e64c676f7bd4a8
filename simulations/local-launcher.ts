import { type ChildProcess, fork } from 'node:child_process';
import { withoutTrackerCredentials } from '../server/trackers/mlflow-api.js';
import { CoveyError, type PackedError, unpackError } from '../shared/errors.js';
import { packagePath } from '../shared/node/files.js';
import type { LaunchOptions, WorkerConfig } from './launcher.js';

const MAX_RESTARTS = 3;
const OUTPUT_TAIL_CHARS = 2000;

/** Starts a worker process, and restarts it after a crash. Returns the function that stops it. */
function superviseWorker(
  config: WorkerConfig & { clients: readonly string[] },
  onFailure: (error: Error) => void,
): () => Promise<void> {
  let child: ChildProcess;
  let stopping = false;
  const runOnce = () =>
    new Promise<{ crash?: string }>((resolve) => {
      // Native libraries print warnings of their own, so a worker's errors are shown only if it dies.
      child = fork(packagePath('dist', 'simulations', 'worker-main.js'), {
        stdio: ['ignore', 2, 'pipe', 'ipc'],
        execArgv: [],
        env: withoutTrackerCredentials(process.env),
      });
      let output = '';
      child.stderr?.on('data', (text) => {
        output = (output + text).slice(-OUTPUT_TAIL_CHARS);
      });
      child.on('message', (error: PackedError) => {
        stopping = true;
        onFailure(unpackError(error));
      });
      child.on('error', (error) => resolve({ crash: error.message }));
      child.on('close', (code, signal) =>
        resolve(code === 0 ? {} : { crash: `${signal ?? `status ${code}`}\n${output}`.trim() }),
      );
      child.send(config, () => {});
    });
  const ended = (async () => {
    for (let restarts = 0; ; restarts++) {
      const { crash } = await runOnce();
      if (!crash || stopping) return;
      if (restarts === MAX_RESTARTS)
        return onFailure(new CoveyError('failed', `A worker process died ${restarts + 1} times, last with ${crash}`));
    }
  })();
  return async () => {
    stopping = true;
    child.kill('SIGKILL');
    await ended;
  };
}

/** Starts one child process for each shard. Returns the function that stops them all. */
export function launchLocally({ config, shards, fail }: LaunchOptions): () => Promise<void> {
  const stopFunctions = shards.map((clients) => superviseWorker({ ...config, clients }, fail));
  return async () => {
    await Promise.all(stopFunctions.map((stop) => stop()));
  };
}
