import { packError } from '../../shared/errors.js';
import { collectLessOften } from '../../shared/node/heap.js';
import { pause } from '../../shared/turns.js';
import { openWorker } from '../worker.js';
import type { Orders } from '../workers.js';
import { board } from './board.js';

const LOOK_MS = 500;
/** A simulation that was killed outright cancels nothing, and its workers must not hold the nodes. */
const ORPHANED_MS = 30_000;

const notices = board(process.argv[2]);
const number = Number(process.env.SLURM_PROCID);
const die = () => process.kill(process.pid, 'SIGKILL');

async function fail(error: unknown): Promise<void> {
  await notices.post(`failure-${number}`, packError(error)).finally(die);
}

collectLessOften();
try {
  let lostAt: number | undefined;
  const worker = await openWorker((await notices.read('orders')) as Orders, ({ event }) => {
    lostAt = event === 'disconnected' ? (lostAt ?? Date.now()) : undefined;
  });
  for (let hosted = 0; ; await pause(LOOK_MS)) {
    const hands = (await notices.read('hands'))?.[number] ?? [];
    if (hands.length === 0) die();
    if (Date.now() - (lostAt ?? Infinity) > ORPHANED_MS) {
      console.error(`Worker ${number} cannot reach the simulation's server. If that is running, see --listen.`);
      die();
    }
    for (; hosted < hands.length; hosted++) worker.host(hands[hosted]).catch(fail);
  }
} catch (error) {
  await fail(error);
}
