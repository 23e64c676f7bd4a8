// Two of FLamby's studies, with a process for each site, under secure aggregation. It measures the models, not the time.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import type { Metrics } from '../../federation/contract.js';
import { inputError } from '../../shared/errors.js';
import { argmax, mean, range } from '../../shared/math.js';
import { runInMemory } from '../../testing/index.js';
import { COVEY_CLI } from '../framework-runs.js';
import type { BenchmarkSuite } from '../report.js';

const STUDIES = [
  {
    folder: 'fed-heart-disease',
    method: 'glm',
    data: { label: 'disease', types: { cp: 'category', restecg: 'category' } },
    metrics: ['accuracy', 'auc'],
  },
  { folder: 'fed-tcga-brca', method: 'cox', data: { time: 'T', event: 'E' }, metrics: ['concordance'] },
];

type Study = (typeof STUDIES)[number];

const PENALTIES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1];
const HOLD_OUTS = 5;

/** Every cell of these files is a number, and only names are quoted. */
function readRecords(path: string) {
  const [header, ...lines] = readFileSync(path, 'utf8').trim().split(/\r?\n/);
  const names = Array.from(header.matchAll(/"([^"]*)"|[^,]+/g), ([cell, quoted]) => quoted ?? cell);
  return lines.map((line) => Object.fromEntries(line.split(',').map((cell, i) => [names[i], Number(cell)])));
}

/** Takes the `l2` with the lowest mean loss on random fifths of the training files. It never opens a test file. */
async function choosePenalty({ method, data }: Study, sites: ReadonlyMap<string, string>) {
  const clients = Object.fromEntries([...sites].map(([name, path]) => [name, readRecords(join(path, 'train.csv'))]));
  const meanLosses: number[] = [];
  for (const l2 of PENALTIES) {
    const losses: number[] = [];
    for (const seed of range(HOLD_OUTS)) {
      const job = { seed, method: { name: method, l2 }, data: { ...data, testFraction: 0.2, minCount: 1 } };
      losses.push((await runInMemory(job, { clients })).metrics.loss);
    }
    meanLosses.push(mean(losses));
  }
  const note = `Held-out loss by l2: ${PENALTIES.map((l2, i) => `${l2}: ${meanLosses[i].toFixed(4)}`).join(', ')}`;
  return { l2: PENALTIES[argmax(meanLosses.map((loss) => -loss))], note };
}

/** Runs `covey server` and a `covey client` for each site, and returns the pooled metrics of the sites' test files. */
async function deploy(job: object, sites: ReadonlyMap<string, string>): Promise<Metrics> {
  const cwd = mkdtempSync(join(tmpdir(), 'covey-flamby-'));
  const start = (...args: string[]) =>
    spawn(process.execPath, [COVEY_CLI, ...args, '--backend', 'cpu', '--json'], { cwd });
  writeFileSync(join(cwd, 'job.yaml'), JSON.stringify(job));
  const server = start('server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0');
  const processes = [server];
  let failure = '';
  createInterface(server.stderr).on('line', (line) => {
    failure = line;
    const [, address] = /Listening on (\S+)\. /.exec(line) ?? [];
    for (const [name, path] of address ? sites : []) {
      const client = start('client', address, '--name', name, '--data', path, '--state', name);
      client.on('exit', (status) => status && server.kill());
      processes.push(client);
    }
  });
  const [output] = await Promise.all([text(server.stdout), once(server, 'exit')]);
  for (const each of processes) each.kill();
  const metricsPath = join(cwd, 'run', 'metrics.jsonl');
  const metrics = output.includes('"done"') && JSON.parse(readFileSync(metricsPath, 'utf8')).metrics;
  rmSync(cwd, { recursive: true, force: true });
  if (!metrics) throw new Error(`The run failed: ${failure}`);
  return metrics;
}

const suite: BenchmarkSuite = async function* () {
  const { values } = parseArgs({ options: { data: { type: 'string', default: 'data' } }, strict: false });
  for (const study of STUDIES) {
    const folder = resolve(String(values.data), study.folder);
    if (!existsSync(folder)) throw inputError(`${folder} is missing. Give the folder that holds it with --data.`);
    const siteFolders = readdirSync(folder).filter((name) => existsSync(join(folder, name, 'train.csv')));
    const sites = new Map(siteFolders.map((name) => [name, join(folder, name)]));
    const { l2, note } = await choosePenalty(study, sites);
    const clients = { count: sites.size, quorum: sites.size };
    const job = { method: { name: study.method, l2 }, data: study.data, clients, privacy: { secureAggregation: true } };
    const metrics = await deploy(job, sites);
    const results = [...study.metrics, 'trainRows', 'testRows', 'iterations'].map((name) => [name, metrics[name]]);
    const counts = [['l2', l2], ...results].map(([name, value]) => [`${study.method} ${name}`, value]);
    yield { counts: Object.fromEntries(counts), note };
  }
};

export default suite;
