import { packagePath } from '../../shared/node/files.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { createModel100Mb, offsetFirstValues } from '../aggregation-only-method.js';
import { runFasterFlower } from '../flower.js';
import { assertClose, meanRoundMs, runCovey } from '../framework-runs.js';
import type { Measurement } from '../report.js';

const CLIENTS = 8;
const MANY_CLIENTS = 32;
const ROUNDS = 3;

const PLUGIN_FLAGS = ['--plugin', packagePath('dist', 'bench', 'aggregation-only-method.js')];
/** By default the clients on a core share a worker, and so a download. In Flower each has a process of its own. */
const WORKER_PER_CLIENT_FLAGS = ['--workers', String(CLIENTS)];

const runAggregationOnly = (count: number, flags: string[] = []) =>
  runCovey({ method: 'aggregation-only', rounds: ROUNDS, clients: { count } }, [...PLUGIN_FLAGS, ...flags]);

/** The mean of 1..n, each weighted by itself, is (2n + 1) / 3. */
function checkMean(model: Tensors, start: Tensors, clients: number): void {
  const expected = offsetFirstValues(start, (ROUNDS * (2 * clients + 1)) / 3);
  assertClose('a model and the true mean', norm(subtract(expected, model)), 0.01);
}

/** Times rounds of a 100 MB model with no training. The first is left out, since it waits for the clients to start. */
export default async function* benchAggregation(): AsyncGenerator<Measurement> {
  const start = createModel100Mb();
  const ours = await runAggregationOnly(CLIENTS);
  const workerPerClient = await runAggregationOnly(CLIENTS, WORKER_PER_CLIENT_FLAGS);
  const manyClients = await runAggregationOnly(MANY_CLIENTS, WORKER_PER_CLIENT_FLAGS);
  const flower = await runFasterFlower(
    {
      settings: { work: 'flower_aggregation_only', rounds: ROUNDS, clients: CLIENTS, names: Object.keys(start) },
      files: { start },
    },
    {
      measureMs: (outcome) => meanRoundMs(outcome, 1),
      slowerThan: (ms) => (nowMs, rounds) =>
        rounds.length > 0 && rounds.length < ROUNDS && nowMs - rounds[0].endedMs > (ROUNDS - 1) * ms,
    },
  );
  const theirs = flower.outcome;
  for (const { model } of [ours, workerPerClient, theirs]) checkMean(model, start, CLIENTS);
  checkMean(manyClients.model, start, MANY_CLIENTS);

  const baseline = { baselineName: flower.name, theirs: meanRoundMs(theirs, 1) };
  const setup = `${CLIENTS} workers`;
  yield {
    row: 'aggregation',
    setup: 'a worker for each core',
    ours: meanRoundMs(ours, 1),
    ...baseline,
    note: flower.note,
  };
  yield { row: 'aggregation-apart', setup, ours: meanRoundMs(workerPerClient, 1), ...baseline };
  yield {
    row: 'aggregation-memory',
    setup,
    baselineName: flower.name,
    unit: 'MB',
    ours: workerPerClient.memory.server,
    theirs: theirs.memory.server,
    note: `Peak resident sets of the server. With a worker for each core, ${ours.memory.server.toFixed(0)} MB.`,
  };
  yield {
    row: `aggregation-memory-${MANY_CLIENTS}`,
    setup: `${MANY_CLIENTS} clients`,
    baselineName: `Covey on ${CLIENTS} clients`,
    unit: 'MB',
    ours: manyClients.memory.server,
    theirs: workerPerClient.memory.server,
    note: `With ${MANY_CLIENTS} clients in ${setup}, a round took ${meanRoundMs(manyClients, 1).toFixed(0)} ms.`,
  };
}
