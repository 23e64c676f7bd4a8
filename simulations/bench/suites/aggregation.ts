import { packagePath } from '../../../shared/node/files.js';
import type { Tensors } from '../../../shared/tensor.js';
import { norm, subtract } from '../../../shared/weights.js';
import { checkSame, roundMs, runCovey } from '../errand.js';
import { fasterFlower } from '../flower.js';
import { idleModel, marked } from '../idle.js';
import type { Measurement } from '../report.js';

const [CLIENTS, CROWD, ROUNDS] = [8, 32, 3];

const PLUGIN = ['--plugin', packagePath('dist', 'simulations', 'bench', 'idle.js')];
/** By default the clients on a core share a worker, and so a download. In Flower each has a process of its own. */
const APART = ['--workers', String(CLIENTS)];

const runIdle = (count: number, flags: string[] = []) =>
  runCovey({ method: 'idle', rounds: ROUNDS, clients: { count } }, [...PLUGIN, ...flags]);

/** The mean of 1..n, each weighted by itself, is (2n + 1) / 3. */
function checkMean(model: Tensors, start: Tensors, clients: number): void {
  const expected = marked(start, (ROUNDS * (2 * clients + 1)) / 3);
  checkSame('a model and the true mean', norm(subtract(expected, model)), 0.01);
}

/** Rounds of a 100 MB model that nobody trains. The first is not timed, since it waits for the clients to start. */
export default async function* benchAggregation(): AsyncGenerator<Measurement> {
  const start = idleModel();
  const ours = await runIdle(CLIENTS);
  const apart = await runIdle(CLIENTS, APART);
  const crowded = await runIdle(CROWD, APART);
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
  for (const { model } of [ours, apart, theirs]) checkMean(model, start, CLIENTS);
  checkMean(crowded.model, start, CROWD);

  const rounds = { peer: flower.name, theirs: roundMs(theirs, 1) };
  const us = `${CLIENTS} workers`;
  yield { row: 'aggregation', us: 'a worker for each core', ours: roundMs(ours, 1), ...rounds, note: flower.note };
  yield { row: 'aggregation-apart', us, ours: roundMs(apart, 1), ...rounds };
  yield {
    ...{ row: 'aggregation-memory', us, peer: flower.name, unit: 'MB' },
    ...{ ours: apart.memory.server, theirs: theirs.memory.server },
    note: `Peak resident sets of the server. With a worker for each core, ${ours.memory.server.toFixed(0)} MB.`,
  };
  yield {
    ...{ row: `aggregation-memory-${CROWD}`, us: `${CROWD} clients`, peer: `Covey on ${CLIENTS} clients`, unit: 'MB' },
    ...{ ours: crowded.memory.server, theirs: apart.memory.server },
    note: `With ${CROWD} clients in ${us}, a round took ${roundMs(crowded, 1).toFixed(0)} ms.`,
  };
}
