import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CoveyError, unpackError } from '../../shared/errors.js';
import { packagePath } from '../../shared/node/files.js';
import { range } from '../../shared/records.js';
import { onAbort, pause } from '../../shared/turns.js';
import { counted } from '../../shared/words.js';
import { balance, type Launch } from '../workers.js';
import { board } from './board.js';
import { cancel, hasEnded, quoted, submit } from './commands.js';

export interface SlurmOptions {
  /** More flags for `sbatch`, such as `--partition=short`. */
  readonly sbatch?: readonly string[];
}

const [LOOK_MS, LOOKS_PER_QUERY] = [500, 10];
/** How long a worker that has been here may stay away. One that is only busy is back sooner. */
const ABSENT_MS = 60_000;
const KEPT_OUTPUT = 2000;

/** Starts the workers as the tasks of one Slurm job. Returns the function that cancels it. */
export async function launchOnSlurm(launch: Launch, { sbatch = [] }: SlurmOptions): Promise<() => Promise<void>> {
  const { orders, sizes, out, signal, isPresent, fail, warn } = launch;
  const folder = resolve(out, 'slurm');
  const log = resolve(out, 'slurm.log');
  const hands = launch.hands.map((hand) => [hand]);
  const notices = board(folder);
  const clear = () => rmSync(folder, { recursive: true, force: true });
  clear();
  await notices.post('orders', orders);
  await notices.post('hands', hands);

  // A task that ends leaves a mark, and takes neither the other tasks nor the job with it.
  const worker = [process.execPath, packagePath('dist', 'simulations', 'slurm', 'worker-main.js'), folder]
    .map(quoted)
    .join(' ');
  const task = `${worker}; : > ${quoted(folder)}/ended-$SLURM_PROCID`;
  const flags = [
    '--job-name=covey',
    ...sbatch,
    `--ntasks=${hands.length}`,
    `--output=${log.replaceAll('%', '%%')}`,
    '--no-requeue',
    '--no-kill',
  ];
  const id = await submit(
    flags,
    `#!/bin/sh\nexec srun --kill-on-bad-exit=0 --wait=0 --no-kill sh -c ${quoted(task)}\n`,
  ).catch((error) => {
    clear();
    throw error;
  });
  warn(`The workers are Slurm's job ${id}. Their log: ${log}`);

  const over = new AbortController();
  const stop = () => {
    if (over.signal.aborted) return;
    over.abort();
    cancel(id);
    clear();
  };
  const stopListening = onAbort(signal, stop);
  const gone = (what: string) =>
    new CoveyError(
      'failed',
      `${what} Repeat the command to go on.\n${existsSync(log) ? readFileSync(log, 'utf8').slice(-KEPT_OUTPUT) : ''}`.trim(),
    );

  async function giveUp(lost: number): Promise<void> {
    const orphans = new Map(
      hands[lost].splice(0).flatMap((hand) => hand.map((client) => [client, sizes.get(client) as number] as const)),
    );
    const others = range(hands.length).filter((number) => hands[number].length > 0);
    if (others.length === 0) throw gone('Every worker has been lost.');
    for (const [i, hand] of balance(orphans, others.length).entries()) hands[others[i]].push(hand);
    await notices.post('hands', hands);
    warn(`Worker ${lost} was lost. Its ${counted(orphans.size, 'client')} go to the others.`);
  }

  async function watch(): Promise<void> {
    const seenAt = new Map<number, number>();
    for (let looks = 1; !over.signal.aborted; looks++, await pause(LOOK_MS, over.signal)) {
      if (looks % LOOKS_PER_QUERY === 0 && (await hasEnded(id)))
        throw gone(`Slurm's job ${id} has ended before the run.`);
      for (const number of range(hands.length).filter((each) => hands[each].length > 0)) {
        const ended = existsSync(join(folder, `ended-${number}`));
        const failure = await notices.read(`failure-${number}`);
        if (over.signal.aborted) return;
        if (failure) throw unpackError(failure);
        if (isPresent(hands[number][0][0])) seenAt.set(number, Date.now());
        if (ended || Date.now() - (seenAt.get(number) ?? Infinity) > ABSENT_MS) await giveUp(number);
      }
    }
  }

  const watching = watch().catch((error) => over.signal.aborted || fail(error));
  return async () => {
    stopListening();
    stop();
    await watching;
    clear();
  };
}
