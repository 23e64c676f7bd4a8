import { execFileSync } from 'node:child_process';
import { appendFile, mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CoveyError } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { ensureTorchPython } from '../python.js';
import type { Measurement } from '../report.js';

const ROWS_PER_STEP = 250_000;
const HEADER = 'n1,n2,n3,n4,n5,n6,n7,n8,n9,n10,c1,c2,c3,c4,label';

const PANDAS_SCRIPT = `
import json, pandas, sys, time
started = time.perf_counter()
table = pandas.read_csv(sys.argv[1])
table.describe(), [table[name].value_counts() for name in table.select_dtypes(exclude="number")]
print(json.dumps({"ms": 1000 * (time.perf_counter() - started), "mean": table["n1"].mean()}))`;

/** A CSV file of ten numbers, four categories and a label, read and summarised in a fresh process as it grows. */
export default async function* benchReading(): AsyncGenerator<Measurement> {
  const python = ensureTorchPython(['pandas']);
  const folder = await mkdtemp(join(tmpdir(), 'covey-bench-'));
  const random = new SeededRandom('reading');
  const path = join(folder, 'table.csv');
  const run = (program: string, ...args: string[]) => JSON.parse(String(execFileSync(program, [...args, path])));
  const randomRow = () => [
    ...range(10).map(() => random.normal().toFixed(4)),
    ...range(5).map(() => `kind${random.below(9)}`),
  ];
  try {
    await writeFile(path, `${HEADER}\n`);
    for (let rows = ROWS_PER_STEP; rows <= 4 * ROWS_PER_STEP; rows += ROWS_PER_STEP) {
      await appendFile(path, `${range(ROWS_PER_STEP).map(randomRow).join('\n')}\n`);
      const ours = run(process.execPath, packagePath('dist', 'bench', 'csv-reading-main.js'));
      const theirs = run(python, '-c', PANDAS_SCRIPT);
      if (!(Math.abs(ours.mean - theirs.mean) < 1e-6))
        throw new CoveyError('failed', 'The two sides read different means.');
      const setup = `${formatBytes((await stat(path)).size)}, with a peak of ${formatBytes(ours.peakBytes)},`;
      yield { row: `${rows} rows`, setup, ours: ours.ms, baselineName: 'pandas', theirs: theirs.ms };
    }
  } finally {
    await rm(folder, { recursive: true });
  }
}
