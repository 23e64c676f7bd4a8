import { type ChildProcess, fork } from 'node:child_process';
import type { ServerEndpoint } from '../federation/invitation.js';
import type { Job } from '../federation/job.js';
import type { BackendName } from '../kernels/backend.js';
import { CoveyError, type PackedError, unpackError } from '../shared/errors.js';
import { range, total } from '../shared/math.js';
import { packagePath } from '../shared/node/files.js';

/** What every worker is told, beside which clients it hosts. */
export interface WorkerConfig {
  readonly endpoint: ServerEndpoint;
  readonly key: string;
  readonly job: Job;
  readonly pooled: boolean;
  readonly stateFolder: string;
  readonly backend: BackendName;
  readonly plugins: readonly string[];
}

/** What a launcher is given. It returns the function that ends its workers. */
export interface LaunchOptions {
  readonly config: WorkerConfig;
  /** For each worker, its clients. */
  readonly shards: readonly (readonly string[])[];
  readonly sizes: ReadonlyMap<string, number>;
  readonly out: string;
  readonly signal?: AbortSignal;
  isPresent(client: string): boolean;
  fail(error: Error): void;
  warn(message: string): void;
}

const MAX_RESTARTS = 3;
const OUTPUT_TAIL_CHARS = 2000;

/**
 * Deals clients to workers, largest first, so that each worker gets about as many rows of each cohort. A round lasts as
 * long as its busiest worker, and cohorts that fall at random make that a tenth longer.
 */
export function balanceShards(
  sizes: ReadonlyMap<string, number>,
  workers: number,
  cohorts: readonly (readonly string[])[] = [[...sizes.keys()]],
): string[][] {
  const roundsByClient = new Map([...sizes.keys()].map((client) => [client, [] as number[]]));
  for (const [round, cohort] of cohorts.entries()) for (const client of cohort) roundsByClient.get(client)?.push(round);
  const shards = range(Math.min(workers, sizes.size)).map(() => ({
    clients: [] as string[],
    rows: new Float64Array(cohorts.length),
  }));
  for (const [client, size] of [...sizes].sort((a, b) => b[1] - a[1])) {
    const rounds = roundsByClient.get(client) as number[];
    const shardLoad = ({ rows }: (typeof shards)[number]) => total(rounds.map((round) => rows[round]));
    const lightest = shards.reduce((a, b) =>
      (shardLoad(b) - shardLoad(a) || b.clients.length - a.clients.length) < 0 ? b : a,
    );
    lightest.clients.push(client);
    for (const round of rounds) lightest.rows[round] += size;
  }
  return shards.map(({ clients }) => clients);
}

/** Keeps a worker process going until its run ends. Returns the function that ends it sooner. */
export function superviseWorker(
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

export function launchLocally({ config, shards, fail }: LaunchOptions): () => Promise<void> {
  const workers = shards.map((clients) => superviseWorker({ ...config, clients }, fail));
  return async () => void (await Promise.all(workers.map((stop) => stop())));
}
