import { packagePath } from '../../../shared/node/files.js';
import type { Tensors } from '../../../shared/tensor.js';
import { norm, subtract, zipWith } from '../../../shared/weights.js';
import { checkSame, roundMs, runCovey } from '../errand.js';
import { fasterFlower } from '../flower.js';
import { idleModel } from '../idle.js';
import type { Measurement } from '../report.js';

const [CLIENTS, CROWD, ROUNDS] = [8, 32, 3];
/** Flower has a process for each client, and so has Covey, up to this many. */
const MAX_WORKERS = 16;

const runIdle = (count: number) =>
  runCovey({ method: 'idle', rounds: ROUNDS, clients: { count } }, [
    ...['--plugin', packagePath('dist', 'simulations', 'bench', 'idle.js')],
    ...['--workers', String(Math.min(count, MAX_WORKERS))],
  ]);

/** The mean of 1..n, each weighted by itself, is (2n + 1) / 3. */
function checkMean(model: Tensors, start: Tensors, clients: number): void {
  const expected = zipWith(start, { mark: start.mark }, (x) => x + (ROUNDS * (2 * clients + 1)) / 3);
  checkSame('a model and the true mean', norm(subtract(expected, model)), 0.01);
}

/** Rounds of a 100 MB model that nobody trains. The first is not timed, since it waits for the clients to start. */
export default async function* benchAggregation(): AsyncGenerator<Measurement> {
  const start = idleModel();
  const [ours, crowded] = [await runIdle(CLIENTS), await runIdle(CROWD)];
  const flower = await fasterFlower(
    {
      settings: { work: 'flower_idle', rounds: ROUNDS, clients: CLIENTS, names: Object.keys(start) },
      files: { start },
    },
    {
      msOf: (outcome) => roundMs(outcome, 1),
      slowerThan: (ms) => (nowMs, rounds) =>
        rounds.length > 0 && rounds.length < ROUNDS && nowMs - rounds[0].endedMs > (ROUNDS - 1) * ms,
    },
  );
  const theirs = flower.outcome;
  for (const { model } of [ours, theirs]) checkMean(model, start, CLIENTS);
  checkMean(crowded.model, start, CROWD);

  const sides = { us: `${CLIENTS} workers`, peer: flower.name };
  yield { row: 'aggregation', ...sides, ours: roundMs(ours, 1), theirs: roundMs(theirs, 1), note: flower.note };
  yield { row: 'aggregation-memory', ...sides, unit: 'MB', ours: ours.memory.server, theirs: theirs.memory.server };
  yield {
    ...{ row: `aggregation-memory-${CROWD}`, us: `${CROWD} clients`, peer: `Covey on ${CLIENTS} clients`, unit: 'MB' },
    ...{ ours: crowded.memory.server, theirs: ours.memory.server },
    note: `Peak resident sets of the server. With ${CROWD} clients a round took ${roundMs(crowded, 1).toFixed(0)} ms.`,
  };
}
