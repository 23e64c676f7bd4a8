// The entry point of a Slurm task. It hosts the shards that the mailbox lists for it, and exits when there are none.
import { sleep } from '../../shared/async/abort.js';
import { packError } from '../../shared/errors.js';
import { reduceGcFrequency } from '../../shared/node/heap.js';
import type { WorkerConfig } from '../launcher.js';
import { openWorker } from '../worker.js';
import { openMailbox } from './mailbox.js';

const POLL_MS = 500;
/** A simulation that was killed cannot cancel its Slurm job, so a worker that cannot reach it for this long exits. */
const ORPHAN_TIMEOUT_MS = 30_000;

const mailbox = openMailbox(process.argv[2]);
const workerIndex = Number(process.env.SLURM_PROCID);
const killSelf = () => process.kill(process.pid, 'SIGKILL');

async function reportFailure(error: unknown): Promise<void> {
  await mailbox.post(`failure-${workerIndex}`, packError(error)).finally(killSelf);
}

reduceGcFrequency();
try {
  let disconnectedAtMs: number | undefined;
  const worker = await openWorker((await mailbox.read('config')) as WorkerConfig, ({ event }) => {
    disconnectedAtMs = event === 'disconnected' ? (disconnectedAtMs ?? Date.now()) : undefined;
  });
  for (let hosted = 0; ; await sleep(POLL_MS)) {
    const shards = (await mailbox.read('shards'))?.[workerIndex] ?? [];
    if (shards.length === 0) killSelf();
    if (disconnectedAtMs !== undefined && Date.now() - disconnectedAtMs > ORPHAN_TIMEOUT_MS) {
      console.error(`Worker ${workerIndex} cannot reach the simulation's server. If that is running, see --listen.`);
      killSelf();
    }
    for (; hosted < shards.length; hosted++) worker.host(shards[hosted]).catch(reportFailure);
  }
} catch (error) {
  await reportFailure(error);
}
