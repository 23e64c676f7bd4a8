import { availableParallelism } from 'node:os';
import { drawCohort } from '../../../server/rounds/cohort.js';
import { range } from '../../../shared/records.js';
import { int32 } from '../../../shared/tensor.js';
import { joinRows } from '../../../shared/tensor-rows.js';
import { norm, subtract } from '../../../shared/weights.js';
import { checkSame, type Outcome, peerScript, roundMs, runCovey, runPeer } from '../errand.js';
import { fashionJob, tensorsOf } from '../fashion.js';
import { peerPython } from '../peer-python.js';
import type { Measurement } from '../report.js';

const VERSION = '0.6.0';
const CLIENTS = 1000;
const IMAGES = 50;
const PER_ROUND = 50;
const BATCH = 10;
const ROUNDS = 80;
const WARM_UP = 20;
const STEPS = (PER_ROUND * IMAGES) / BATCH;

/** Many small clients. The last round is not timed either, since Covey scores the model in it. */
export default async function* benchCrossDevice(): AsyncGenerator<Measurement> {
  const { written, instance, clients, start, settings, orderOf } = await fashionJob([
    ...[`rounds=${ROUNDS}`, `evaluate.every=${ROUNDS}`, `clients={count: ${CLIENTS}, perRound: ${PER_ROUND}}`],
    ...[`data.trainRows=${CLIENTS * IMAGES}`, 'data.partition={name: iid}'],
    `train={batchSize: ${BATCH}, optimizer: {name: sgd, lr: 0.05, momentum: 0}}`,
  ]);
  const ids = [...clients.keys()];
  const shares = [...clients.values()].map(tensorsOf);
  const rows = range(ROUNDS).flatMap((round) =>
    drawCohort(instance, round + 1, ids).flatMap((id) => {
      const first = IMAGES * ids.indexOf(id);
      return orderOf(id, round + 1).map((row) => first + row);
    }),
  );
  const visits = {
    x: joinRows(shares.map(({ x }) => x)),
    y: joinRows(shares.map(({ y }) => y)),
    rows: int32(rows, [ROUNDS * PER_ROUND, IMAGES]),
  };
  const stepMs = ({ rounds }: Outcome) => roundMs({ rounds: rounds.slice(0, -1) }, WARM_UP) / STEPS;
  const ours = await runCovey(written);

  const python = peerPython('pfl', VERSION);
  const cores = availableParallelism();
  const torchrun = ['-m', 'torch.distributed.run', `--nproc-per-node=${cores}`, '--master-addr=127.0.0.1'];
  const tried = [];
  for (const [how, launcher, threads] of [
    ['1 process', [], cores] as const,
    [`${cores} processes`, torchrun, 1] as const,
  ]) {
    const outcome = (await runPeer(
      [python, ...launcher, peerScript('pfl_rounds.py')],
      { settings: { ...settings, perRound: PER_ROUND }, files: { start, visits } },
      { env: { OMP_NUM_THREADS: String(threads), PFL_PYTORCH_DEVICE: 'cpu', GLOO_SOCKET_IFNAME: 'lo' } },
    )) as Outcome;
    const apart = norm(subtract(ours.model, outcome.model)) / norm(subtract(ours.model, start));
    checkSame('the models, as a share of their change,', apart, 0.1);
    tried.push({ how, apart, ms: stepMs(outcome) });
  }
  const [best] = tried.sort((a, b) => a.ms - b.ms);
  const rates = tried.map(({ how, ms }) => `${Math.round(1000 / ms)} in ${how}`).join(', ');
  yield {
    ...{ row: 'cross-device', us: 'the CPU', ours: stepMs(ours), peer: `pfl ${VERSION}`, theirs: best.ms },
    note: `Local steps a second: Covey ${Math.round(1000 / stepMs(ours))}; pfl ${rates}. The models are ${(100 * best.apart).toFixed(2)}% of their change apart.`,
  };
}
