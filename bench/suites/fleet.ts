import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Dataset } from '../../datasets/rows.js';
import { resolveJob } from '../../jobs/resolve.js';
import { Engine } from '../../kernels/engine.js';
import { openCpuBackend } from '../../kernels/node/backends.js';
import { sleep } from '../../shared/async/abort.js';
import { mean, median, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { DeviceFleet } from '../device-fleet.js';
import { readFashionJob } from '../fashion-mnist.js';
import { withTempFolder } from '../framework-runs.js';
import { ifAlive, readMegabytes } from '../procfs.js';
import type { Measurement } from '../report.js';
import { startServerProcess } from '../server-process.js';

const ROUNDS = 2000;
const DEVICES = 300;
const PRESENT = DEVICES / 3;
const REPLACED = { devices: DEVICES / 10, everyRounds: 50 };
/** In every round this many leave, and as many others come. */
const SWAPPED = 2;
const DEADLINE_SECONDS = 5;
/** With no commit for this long, the run has stalled and the benchmark fails. */
const STALL_MS = 12_000 * DEADLINE_SECONDS;

interface Sample {
  readonly round: number;
  readonly memoryMb: number;
  readonly runKb: number;
  readonly accessKb: number;
}

/** The files directly in these folders. One may be deleted while they are counted. */
const measureKb = (...folders: string[]) =>
  total(
    folders
      .flatMap((folder) => readdirSync(folder).map((name) => ifAlive(() => statSync(join(folder, name)))))
      .map((file) => (file?.isFile() ? file.size / 1000 : 0)),
  );

async function runFleet(folder: string) {
  const settings = await readFashionJob([
    'model=linear',
    `clients={count: ${DEVICES}}`,
    `data.trainRows=${DEVICES * 20}`,
    'data.partition={name: iid}',
    'evaluate.on=own',
  ]);
  const { clients } = await loadPopulation((await resolveJob(settings)).job);
  const job = {
    ...settings,
    data: {},
    rounds: 'forever',
    clients: { count: PRESENT, perRound: 10, quorum: 10, deadlineSeconds: DEADLINE_SECONDS },
    schedule: { overSelection: 1.3 },
  };
  const samples: Sample[] = [];
  const gapsMs: number[] = [];
  let committedAtMs = performance.now();
  let redraws = 0;
  const server = await startServerProcess(folder, job, {
    onLog(line) {
      if (line.includes('drawn again')) redraws++;
    },
    onRound({ round }) {
      if (round > 1) gapsMs.push(performance.now() - committedAtMs);
      committedAtMs = performance.now();
      if (round > ROUNDS) return;
      const { out, pid } = server;
      const [runKb, accessKb] = [measureKb(out, join(out, 'blobs')), measureKb(join(out, 'access'))];
      samples.push({ round, memoryMb: readMegabytes(pid, 'VmRSS'), runKb, accessKb });
      if (round % REPLACED.everyRounds === 0) fleet.replace(REPLACED.devices);
      fleet.disconnect(SWAPPED);
      fleet.fillTo(PRESENT);
    },
  });
  const engine = new Engine(await openCpuBackend());
  const invitation = await server.invite(10 * DEVICES);
  const fleet = new DeviceFleet([...clients.values()] as Dataset[], invitation, engine, new SeededRandom('fleet'));
  fleet.fillTo(PRESENT);
  try {
    while (samples.length < ROUNDS) {
      if (performance.now() - committedAtMs > STALL_MS)
        throw new Error(`The run stalled after round ${samples.length}.`);
      await sleep(100);
    }
  } finally {
    fleet.disconnect(PRESENT);
    await server.stop();
  }
  return { samples, gapsMs, redraws, devices: fleet.created };
}

/** One server, and a fleet that comes and goes. Compares the last quarter of the run with the second. */
export default async function* benchFleet(): AsyncGenerator<Measurement> {
  const { samples, gapsMs, redraws, devices } = await withTempFolder(runFleet);
  const compare = (row: string, key: keyof Sample, unit: string) => {
    const meanOfQuarter = (quarter: number) =>
      mean(samples.slice(((quarter - 1) * ROUNDS) / 4, (quarter * ROUNDS) / 4).map((sample) => sample[key]));
    const quarters = [1, 2, 3, 4].map(meanOfQuarter);
    const note = `By quarter: ${quarters.map((value) => value.toFixed(0)).join(', ')} ${unit}.`;
    return {
      row,
      unit,
      setup: 'the last quarter',
      ours: quarters[3],
      baselineName: 'the second',
      theirs: quarters[1],
      note,
    };
  };
  yield compare('fleet-memory', 'memoryMb', 'MB');
  yield compare('fleet-disk', 'runKb', 'kB');
  yield {
    row: 'fleet-longest-round',
    setup: `${devices} devices in all`,
    ours: Math.max(...gapsMs),
    baselineName: 'the deadline',
    theirs: 1000 * DEADLINE_SECONDS,
    note: `The median round took ${median(gapsMs).toFixed(0)} ms, and ${redraws} were drawn again. The record of enrolments ends at ${samples[ROUNDS - 1].accessKb.toFixed(0)} kB.`,
  };
}
