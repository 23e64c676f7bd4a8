import { execFileSync } from 'node:child_process';
import { appendFile, mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeXlsx } from 'hucre/xlsx';
import { CoveyError } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { ensureTorchPython, quietEnvironment } from '../python.js';
import type { Measurement } from '../report.js';

const CSV_ROWS_PER_STEP = 250_000;
/** A site's usual table, and one ten times as long. */
const FORMAT_ROWS = [10_000, 100_000];

const NUMBERS = range(10).map((i) => `n${i + 1}`);
const CATEGORIES = ['c1', 'c2', 'c3', 'c4', 'label'];
const HEADER = [...NUMBERS, ...CATEGORIES];
const KINDS = range(9).map((i) => `kind${i}`);

type Row = (number | string)[];

const randomRows = (random: SeededRandom, count: number): Row[] =>
  range(count).map(() => [
    ...NUMBERS.map(() => Number(random.normal().toFixed(4))),
    ...CATEGORIES.map(() => KINDS[random.below(KINDS.length)]),
  ]);

const toLines = (rows: readonly Row[], delimiter: string) => rows.map((row) => `${row.join(delimiter)}\n`).join('');

/** Python that reads `path` into the data frame `table`. */
interface Baseline {
  readonly name: string;
  readonly read: string;
}

interface Format {
  readonly name: string;
  readonly baseline: Baseline;
  write(rows: Row[]): string | Uint8Array | Promise<Uint8Array>;
}

const ARFF_HEADER = [
  '@relation table',
  ...NUMBERS.map((name) => `@attribute ${name} numeric`),
  ...CATEGORIES.map((name) => `@attribute ${name} {${KINDS}}`),
  '@data\n',
].join('\n');

function toLibsvm(row: Row): Row {
  const numbers = row.map((cell) => (typeof cell === 'number' ? cell : KINDS.indexOf(cell)));
  return [...numbers.slice(-1), ...numbers.slice(0, -1).map((value, i) => `${i + 1}:${value}`)];
}

const FORMATS: readonly Format[] = [
  {
    name: 'xlsx',
    baseline: { name: 'pandas', read: 'table = pandas.read_excel(path)' },
    write: (rows) => writeXlsx({ sheets: [{ name: 'table', rows: [HEADER, ...rows] }] }),
  },
  {
    name: 'spaces',
    baseline: { name: 'pandas', read: 'table = pandas.read_csv(path, sep=r"\\s+")' },
    write: (rows) => toLines([HEADER, ...rows], '  '),
  },
  {
    name: 'ARFF',
    baseline: { name: 'SciPy', read: 'table = pandas.DataFrame(loadarff(path)[0])' },
    write: (rows) => ARFF_HEADER + toLines(rows, ','),
  },
  {
    name: 'LIBSVM',
    baseline: { name: 'scikit-learn', read: 'table = pandas.DataFrame(load_svmlight_file(path)[0].toarray())' },
    write: (rows) => toLines(rows.map(toLibsvm), ' '),
  },
  {
    name: 'Latin-1',
    baseline: { name: 'pandas', read: 'table = pandas.read_csv(path, encoding="cp1252")' },
    write: (rows) => Buffer.from(toLines([HEADER, ...rows], ',').replaceAll('kind', 'kïnd'), 'latin1'),
  },
];

const baselineScript = ({ read }: Baseline) => `
import json, pandas, sys, time
from scipy.io.arff import loadarff
from sklearn.datasets import load_svmlight_file
path = sys.argv[1]
started = time.perf_counter()
${read}
table.describe(), [table[name].value_counts() for name in table.select_dtypes(exclude="number")]
print(json.dumps({"ms": 1000 * (time.perf_counter() - started), "mean": table.iloc[:, 0].mean()}))`;

async function compare(row: string, path: string, baseline: Baseline): Promise<Measurement> {
  const python = ensureTorchPython(['pandas', 'openpyxl', 'scikit-learn']);
  const run = (program: string, ...args: string[]) =>
    JSON.parse(String(execFileSync(program, [...args, path], { env: quietEnvironment() })));
  const ours = run(process.execPath, packagePath('dist', 'bench', 'reading-main.js'));
  const theirs = run(python, '-c', baselineScript(baseline));
  if (!(Math.abs(ours.mean - theirs.mean) < 1e-6))
    throw new CoveyError('failed', 'The two sides read different means.');
  const setup = `${formatBytes((await stat(path)).size)}, with a peak of ${formatBytes(ours.peakBytes)},`;
  return { row, setup, ours: ours.ms, baselineName: baseline.name, theirs: theirs.ms };
}

async function* benchCsv(path: string): AsyncGenerator<Measurement> {
  const random = new SeededRandom('reading');
  await writeFile(path, toLines([HEADER], ','));
  for (let rows = CSV_ROWS_PER_STEP; rows <= 4 * CSV_ROWS_PER_STEP; rows += CSV_ROWS_PER_STEP) {
    await appendFile(path, toLines(randomRows(random, CSV_ROWS_PER_STEP), ','));
    yield compare(`${rows} rows`, path, { name: 'pandas', read: 'table = pandas.read_csv(path)' });
  }
}

async function* benchFormats(path: string): AsyncGenerator<Measurement> {
  for (const { name, baseline, write } of FORMATS) {
    for (const rows of FORMAT_ROWS) {
      await writeFile(path, await write(randomRows(new SeededRandom('reading'), rows)));
      yield compare(`${name}, ${rows} rows`, path, baseline);
    }
  }
}

/** A table of ten numbers, four categories and a label, read and summarised in a fresh process, in each format and size. */
export default async function* benchReading(): AsyncGenerator<Measurement> {
  const folder = await mkdtemp(join(tmpdir(), 'covey-bench-'));
  try {
    yield* benchFormats(join(folder, 'table'));
    yield* benchCsv(join(folder, 'table.csv'));
  } finally {
    await rm(folder, { recursive: true });
  }
}
