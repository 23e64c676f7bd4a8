import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { onAbort, sleep } from '../../shared/async/abort.js';
import { CoveyError, unpackError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import type { LaunchOptions } from '../launcher.js';
import { balanceShards } from '../worker-assignment.js';
import { cancelSlurmJob, describeSlurmJob, hasSlurmJobEnded, shellQuote, submitSlurmJob } from './commands.js';
import { openMailbox } from './mailbox.js';

export interface SlurmOptions {
  /** More flags for `sbatch`, such as `--partition=short`. */
  readonly sbatch?: readonly string[];
}

const POLL_MS = 500;
/** Reading the mailbox is cheap, but `squeue` loads Slurm's controller, so it is asked less often. */
const POLLS_PER_QUERY = 10;
/** A worker that was once connected counts as lost after this long away. A worker that is only busy returns sooner. */
const MAX_ABSENCE_MS = 60_000;
const LOG_TAIL_CHARS = 2000;

/** Starts the workers as the tasks of one Slurm job. Returns the function that cancels it. */
export async function launchOnSlurm(
  launch: LaunchOptions,
  { sbatch = [] }: SlurmOptions,
): Promise<() => Promise<void>> {
  const { config, sizes, out, signal, isPresent, fail, warn } = launch;
  const folder = resolve(out, 'slurm');
  const log = resolve(out, 'slurm.log');
  // A worker starts with one shard, and gains more when another worker is lost.
  const shards = launch.shards.map((shard) => [shard]);
  const mailbox = openMailbox(folder);
  const clearMailbox = () => rmSync(folder, { recursive: true, force: true });
  clearMailbox();
  await mailbox.post('config', config);
  await mailbox.post('shards', shards);

  // A task that ends writes a marker file. The flags keep Slurm from ending the other tasks or the job with it.
  const workerCommand = [process.execPath, packagePath('dist', 'simulations', 'slurm', 'worker-main.js'), folder]
    .map(shellQuote)
    .join(' ');
  const taskCommand = `${workerCommand}; : > ${shellQuote(folder)}/ended-$SLURM_PROCID`;
  const threads = config.engine.largeModelThreads;
  const flags = [
    '--job-name=covey',
    ...(threads > 1 ? [`--cpus-per-task=${threads}`] : []),
    ...sbatch,
    `--ntasks=${shards.length}`,
    `--output=${log.replaceAll('%', '%%')}`,
    '--no-requeue',
    '--no-kill',
  ];
  const slurmJob = await submitSlurmJob(
    flags,
    `#!/bin/sh\nexec srun --kill-on-bad-exit=0 --wait=0 --no-kill sh -c ${shellQuote(taskCommand)}\n`,
  ).catch((error) => {
    clearMailbox();
    throw error;
  });
  warn(`The workers are ${describeSlurmJob(slurmJob)}. Their log: ${log}`);

  const stopController = new AbortController();
  const stop = () => {
    if (stopController.signal.aborted) return;
    stopController.abort();
    cancelSlurmJob(slurmJob);
    clearMailbox();
  };
  const stopListening = onAbort(signal, stop);
  const workersLostError = (what: string) =>
    new CoveyError(
      'failed',
      `${what} Repeat the command to go on.\n${existsSync(log) ? readFileSync(log, 'utf8').slice(-LOG_TAIL_CHARS) : ''}`.trim(),
    );

  const listLiveWorkers = () => range(shards.length).filter((workerIndex) => shards[workerIndex].length > 0);

  async function reassignClients(lostWorker: number): Promise<void> {
    const orphans = new Map(shards[lostWorker].flat().map((client) => [client, sizes.get(client) as number]));
    shards[lostWorker] = [];
    const survivors = listLiveWorkers();
    if (survivors.length === 0) throw workersLostError('Every worker has been lost.');
    for (const [i, shard] of balanceShards(orphans, survivors.length).entries()) shards[survivors[i]].push(shard);
    await mailbox.post('shards', shards);
    warn(`Worker ${lostWorker} was lost. Its ${pluralize(orphans.size, 'client')} go to the others.`);
  }

  async function monitorWorkers(): Promise<void> {
    const lastSeenMs = new Map<number, number>();
    for (let polls = 1; !stopController.signal.aborted; polls++, await sleep(POLL_MS, stopController.signal)) {
      if (polls % POLLS_PER_QUERY === 0 && (await hasSlurmJobEnded(slurmJob)))
        throw workersLostError(`${describeSlurmJob(slurmJob)} has ended before the run.`);
      for (const workerIndex of listLiveWorkers()) {
        const ended = existsSync(join(folder, `ended-${workerIndex}`));
        const failure = await mailbox.read(`failure-${workerIndex}`);
        if (stopController.signal.aborted) return;
        if (failure) throw unpackError(failure);
        const [[firstClient]] = shards[workerIndex];
        if (isPresent(firstClient)) lastSeenMs.set(workerIndex, Date.now());
        const absentMs = Date.now() - (lastSeenMs.get(workerIndex) ?? Date.now());
        if (ended || absentMs > MAX_ABSENCE_MS) await reassignClients(workerIndex);
      }
    }
  }

  const monitoring = monitorWorkers().catch((error) => {
    if (!stopController.signal.aborted) fail(error);
  });
  return async () => {
    stopListening();
    stop();
    await monitoring;
    clearMailbox();
  };
}
