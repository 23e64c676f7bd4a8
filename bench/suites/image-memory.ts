import { join } from 'node:path';
import { encode } from 'fast-png';
import { formatBytes } from '../../shared/format.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { COVEY_CLI, withTempFolder } from '../framework-runs.js';
import { saveInto, writeClassFolders, writeLabelsFile, writeParquet } from '../image-layouts.js';
import { runMonitored } from '../process-monitor.js';
import type { Measurement } from '../report.js';

const SIDE = 96;
const USUAL_COUNT = 1000;
const GROWTH = 10;

const CASES = [
  { row: 'Client, class folders', write: writeClassFolders, isSimulated: false },
  { row: 'Client, labels file', write: writeLabelsFile, isSimulated: false },
  { row: 'Client, Parquet', write: writeParquet, isSimulated: false },
  { row: 'Simulation', write: writeClassFolders, isSimulated: true },
];

/** The kernel's high-water mark of the client's memory, or the sum of those of a simulation's processes, in MB. */
const measurePeak = ({ write, isSimulated }: (typeof CASES)[number], png: Uint8Array, count: number) =>
  withTempFolder(async (folder) => {
    const path = join(folder, 'images');
    write(saveInto(path), png, count);
    // A small model leaves the data as large a share of the memory as it can have.
    const job = { rounds: 2, model: 'linear', clients: { count: isSimulated ? 4 : 1 }, data: { path } };
    const jobPath = saveInto(folder)('simulation.yaml', JSON.stringify(job));
    const args = isSimulated
      ? [COVEY_CLI, 'simulate', jobPath, '--out', join(folder, 'run'), '--backend', 'cpu', '--workers', '2']
      : [packagePath('dist', 'bench', 'image-site-main.js'), folder, JSON.stringify(job)];
    const { memory } = await runMonitored([process.execPath, ...args], { server: isSimulated ? /./ : /\.js client / });
    return memory.server;
  });

/** Peak memory while reading, training on and scoring ten times a usual number of images, against that for the usual number. */
export default async function* benchImageMemory(): AsyncGenerator<Measurement> {
  const random = new SeededRandom('images');
  const data = Uint8Array.from({ length: 3 * SIDE * SIDE }, () => random.below(256));
  const png = encode({ width: SIDE, height: SIDE, channels: 3, data });
  const largeCount = GROWTH * USUAL_COUNT;
  for (const each of CASES) {
    yield {
      row: each.row,
      unit: 'MB',
      baselineName: `on ${USUAL_COUNT}`,
      theirs: await measurePeak(each, png, USUAL_COUNT),
      setup: `${largeCount} images (${formatBytes(largeCount * data.length)} of pixels)`,
      ours: await measurePeak(each, png, largeCount),
    };
  }
}
