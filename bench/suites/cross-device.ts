import { availableParallelism } from 'node:os';
import { sampleCohort } from '../../server/rounds/cohort.js';
import { range } from '../../shared/math.js';
import { concatRows } from '../../shared/tensor/rows.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { examplesToTensors, prepareFashionJob } from '../fashion-mnist.js';
import {
  assertClose,
  type BenchmarkRun,
  baselineScriptPath,
  meanTrainingRoundMs,
  runBaseline,
  runCovey,
} from '../framework-runs.js';
import { ensureBaselinePython } from '../python.js';
import type { Measurement } from '../report.js';

const VERSION = '0.6.0';
const CLIENTS = 1000;
const IMAGES = 50;
const PER_ROUND = 50;
const BATCH = 10;
const ROUNDS = 80;
const WARM_UP = 20;
const STEPS = (PER_ROUND * IMAGES) / BATCH;

/**
 * Many small clients, against pfl-research. Warm-up rounds are not timed, nor is the last, in which Covey evaluates.
 */
export default async function* benchCrossDevice(): AsyncGenerator<Measurement> {
  const { written, instance, clients, start, settings, rowOrder } = await prepareFashionJob([
    `rounds=${ROUNDS}`,
    `evaluate.every=${ROUNDS}`,
    `clients={count: ${CLIENTS}, perRound: ${PER_ROUND}}`,
    `data.trainRows=${CLIENTS * IMAGES}`,
    'data.partition={name: iid}',
    `train={batchSize: ${BATCH}, optimizer: {name: sgd, lr: 0.05, momentum: 0}}`,
  ]);
  const ids = [...clients.keys()];
  const clientTensors = [...clients.values()].map(examplesToTensors);
  const rows = range(ROUNDS).flatMap((round) =>
    sampleCohort(instance, round + 1, ids).flatMap((id) => {
      const first = IMAGES * ids.indexOf(id);
      return rowOrder(id, round + 1).map((row) => first + row);
    }),
  );
  const visits = {
    x: concatRows(clientTensors.map(({ x }) => x)),
    y: concatRows(clientTensors.map(({ y }) => y)),
    rows: int32(rows, [ROUNDS * PER_ROUND, IMAGES]),
  };
  const stepMs = (run: BenchmarkRun) => meanTrainingRoundMs(run, WARM_UP) / STEPS;
  const ours = await runCovey(written);

  const python = ensureBaselinePython('pfl', VERSION);
  const cores = availableParallelism();
  const torchrun = ['-m', 'torch.distributed.run', `--nproc-per-node=${cores}`, '--master-addr=127.0.0.1'];
  const layouts = [
    { processes: '1 process', launcher: [], threads: cores },
    { processes: `${cores} processes`, launcher: torchrun, threads: 1 },
  ];
  const trials = [];
  for (const { processes, launcher, threads } of layouts) {
    const outcome = (await runBaseline(
      [python, ...launcher, baselineScriptPath('pfl_rounds.py')],
      { settings: { ...settings, perRound: PER_ROUND }, files: { start, visits } },
      { env: { OMP_NUM_THREADS: String(threads), PFL_PYTORCH_DEVICE: 'cpu', GLOO_SOCKET_IFNAME: 'lo' } },
    )) as BenchmarkRun;
    const relativeDifference = norm(subtract(ours.model, outcome.model)) / norm(subtract(ours.model, start));
    assertClose('the models, as a share of their change,', relativeDifference, 0.1);
    trials.push({ processes, relativeDifference, ms: stepMs(outcome) });
  }
  const [best] = trials.sort((a, b) => a.ms - b.ms);
  const rates = trials.map(({ processes, ms }) => `${Math.round(1000 / ms)} in ${processes}`).join(', ');
  yield {
    row: 'cross-device',
    setup: 'the CPU',
    ours: stepMs(ours),
    baselineName: `pfl ${VERSION}`,
    theirs: best.ms,
    note: `Local steps a second: Covey ${Math.round(1000 / stepMs(ours))}; pfl ${rates}. The models are ${(100 * best.relativeDifference).toFixed(2)}% of their change apart.`,
  };
}
