// Logistic regression with DP-SGD at each site, beside Opacus on the pooled rows. It measures the models, not the time.

import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { parse } from 'csv-parse/sync';
import { readMaybeGzipped } from '../../datasets/node/files.js';
import { partitionRows } from '../../datasets/partition.js';
import { inputError } from '../../shared/errors.js';
import { argmax, mean, range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { runInMemory } from '../../testing/index.js';
import { ensureTorchPython, quietEnvironment } from '../python.js';
import type { BenchmarkSuite, Measurement } from '../report.js';

type Row = Record<string, string>;

interface Split {
  readonly sites: Record<string, Row[]>;
  readonly test: Row[];
}

interface Study extends Split {
  readonly name: string;
  readonly data: { label: string; labels: string[]; features: object[] };
  readonly sampleRate: number;
  readonly stepsPerRound: number;
  /** Both sides choose from these, by their accuracy on a fifth of the training rows. */
  readonly grid: readonly { steps: number; lr: number }[];
  readonly repeats: { tuning: number; test: number };
}

interface Trial {
  readonly epsilon: number;
  readonly steps: number;
  readonly lr: number;
  readonly repeats: number;
}

/** Gives the accuracies of each trial's repeats. */
type Trainer = (study: Study, split: Split, trials: readonly Trial[], folder: string) => Promise<number[][]>;

const EPSILONS = [1, 8];

const declareRanges = (ranges: Record<string, number[]>) =>
  Object.entries(ranges).map(([name, range]) => ({ name, type: 'number', range }));
const declareValues = (name: string, values: readonly unknown[]) => ({ name, type: 'category', values });
const crossGrid = (steps: number[], rates: number[]) =>
  steps.flatMap((each) => rates.map((lr) => ({ steps: each, lr })));
const readCsv = async (path: string, columns: string[] | true = true): Promise<Row[]> =>
  parse((await readMaybeGzipped(path)).bytes, { columns, trim: true, skip_empty_lines: true, comment: '|' });

/** The categories are those that the data set's own description lists. `fnlwgt` is a sampling weight, and no feature. */
async function loadAdult(folder: string): Promise<Study> {
  const described = [...readFileSync(join(folder, 'adult.names'), 'utf8').matchAll(/^([a-z-]+): (.*)\.$/gm)];
  const columns = [...described.map(([, name]) => name), 'income'];
  const read = async (name: string) =>
    (await readCsv(join(folder, name), columns)).map((row) => ({ ...row, income: row.income.replace(/\.$/, '') }));
  const train = await read('adult-train.csv.gz');
  const skew = { name: 'dirichlet', alpha: 0.5, minSize: 10 } as const;
  const parts = partitionRows(
    { labels: train.map(({ income }) => income) },
    skew,
    10,
    new SeededRandom(1, 'partition'),
  );
  const features = [
    ...declareRanges({
      age: [17, 90],
      'education-num': [1, 16],
      'capital-gain': [-10000, 10000],
      'capital-loss': [-3000, 3000],
      'hours-per-week': [0, 80],
    }),
    ...described.flatMap(([, name, values]) =>
      values === 'continuous' ? [] : declareValues(name, values.split(', ')),
    ),
  ];
  return {
    name: 'Adult',
    sites: Object.fromEntries(parts.map((rows, i) => [`site-${i}`, rows.map((row) => train[row])])),
    test: await read('adult-test.csv.gz'),
    data: { label: 'income', labels: ['<=50K', '>50K'], features },
    sampleRate: 0.05,
    stepsPerRound: 4,
    grid: crossGrid([200], [0.3, 1, 3, 10]),
    repeats: { tuning: 1, test: 3 },
  };
}

async function loadHeart(folder: string): Promise<Study> {
  const hospitals = readdirSync(folder).filter((name) => existsSync(join(folder, name, 'train.csv')));
  const read = (file: string) => Promise.all(hospitals.map((name) => readCsv(join(folder, name, file))));
  const flags = { sex: [0, 1], fbs: [0, 1], exang: [0, 1] };
  const features = [
    ...declareRanges({
      age: [30, 80],
      trestbps: [80, 200],
      chol: [0, 500],
      thalach: [60, 200],
      oldpeak: [-2, 4],
      ...flags,
    }),
    declareValues('cp', [1, 2, 3, 4]),
    declareValues('restecg', [0, 1, 2]),
  ];
  return {
    name: 'Heart',
    sites: Object.fromEntries((await read('train.csv')).map((rows, i) => [hospitals[i], rows])),
    test: (await read('test.csv')).flat(),
    data: { label: 'disease', labels: ['0', '1'], features },
    sampleRate: 0.25,
    stepsPerRound: 4,
    grid: crossGrid([12, 40], [0.1, 0.3, 1]),
    repeats: { tuning: 6, test: 20 },
  };
}

function writeCsv(folder: string, name: string, rows: readonly Row[]): string {
  const path = join(folder, name);
  writeFileSync(path, [Object.keys(rows[0]), ...rows.map(Object.values)].join('\n'));
  return path;
}

/** The real server and clients, in this process. The server has the test rows, and takes nothing else from them. */
const trainAtSites: Trainer = async ({ data, sampleRate, stepsPerRound }, { sites, test }, trials, folder) => {
  const server = { data: writeCsv(folder, 'test.csv', test) };
  const batchSize = Math.round(sampleRate * mean(Object.values(sites).map((rows) => rows.length)));
  const results: number[][] = [];
  for (const { epsilon, steps, lr, repeats } of trials) {
    const rounds = steps / stepsPerRound;
    const train = { steps: stepsPerRound, batchSize, optimizer: { lr, momentum: 0 } };
    const privacy = { dp: { unit: 'record', epsilon, sampleRate } };
    const job = { rounds, model: 'linear', data, train, server, privacy, evaluate: { every: rounds } };
    const accuracies: number[] = [];
    for (const seed of range(repeats))
      accuracies.push((await runInMemory({ ...job, seed }, { clients: sites })).metrics.accuracy);
    results.push(accuracies);
  }
  return results;
};

const trainPooled: Trainer = async ({ data, sampleRate }, { sites, test }, trials, folder) => {
  const files = {
    train: writeCsv(folder, 'train.csv', Object.values(sites).flat()),
    test: writeCsv(folder, 'test.csv', test),
  };
  const input = JSON.stringify({ data, sampleRate, trials: trials.map((trial) => ({ ...trial, ...files })) });
  const script = packagePath('bench', 'baselines', 'opacus_pooled.py');
  const python = ensureTorchPython(['opacus']);
  return JSON.parse(execFileSync(python, [script], { input, env: quietEnvironment(), encoding: 'utf8' }));
};

function holdOutFifth({ sites }: Split): Split {
  const shuffled = mapValues(sites, (rows, name) => new SeededRandom(1, name).shuffled(rows));
  return {
    sites: mapValues(shuffled, (rows) => rows.filter((_, i) => i % 5 > 0)),
    test: Object.values(shuffled).flatMap((rows) => rows.filter((_, i) => i % 5 === 0)),
  };
}

const toPercent = (fraction: number) => (100 * fraction).toFixed(1);

/** For each epsilon: the test accuracy of the settings that did best on the validation rows. */
async function tuneAndTest(train: Trainer, study: Study, folder: string) {
  const { grid, repeats } = study;
  const candidates = EPSILONS.flatMap((epsilon) => grid.map((each) => ({ ...each, epsilon, repeats: repeats.tuning })));
  const validated = (await train(study, holdOutFifth(study), candidates, folder)).map((each) => mean(each));
  const scores = EPSILONS.map((_, i) => validated.slice(i * grid.length, (i + 1) * grid.length));
  const chosen = EPSILONS.map((epsilon, i) => ({ ...grid[argmax(scores[i])], epsilon, repeats: repeats.test }));
  return (await train(study, study, chosen, folder)).map((accuracies, i) => {
    const accuracy = mean(accuracies);
    const deviation = Math.sqrt(mean(accuracies.map((each) => (each - accuracy) ** 2)) / (1 - 1 / accuracies.length));
    const { steps, lr } = chosen[i];
    const note = `${toPercent(accuracy)}% ± ${toPercent(deviation)} with ${steps} steps at ${lr} (validation: ${scores[i].map(toPercent).join(' ')})`;
    return { error: 100 * (1 - accuracy), note };
  });
}

async function* compare(study: Study): AsyncGenerator<Measurement> {
  const folder = mkdtempSync(join(tmpdir(), 'covey-dp-sgd-'));
  try {
    const theirs = await tuneAndTest(trainPooled, study, folder);
    const ours = await tuneAndTest(trainAtSites, study, folder);
    for (const [i, epsilon] of EPSILONS.entries()) {
      yield {
        row: `${study.name}, epsilon ${epsilon}`,
        ours: ours[i].error,
        theirs: theirs[i].error,
        unit: '% wrong',
        setup: `${Object.keys(study.sites).length} sites`,
        baselineName: 'Opacus on pooled rows',
        note: `Covey ${ours[i].note}. Opacus ${theirs[i].note}`,
      };
    }
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

const suite: BenchmarkSuite = async function* () {
  const { values } = parseArgs({ options: { data: { type: 'string', default: 'data' } }, strict: false });
  for (const [name, load] of Object.entries({ adult: loadAdult, 'fed-heart-disease': loadHeart })) {
    const folder = resolve(String(values.data), name);
    if (!existsSync(folder)) throw inputError(`${folder} is missing. Give the folder that holds it with --data.`);
    yield* compare(await load(folder));
  }
};

export default suite;
