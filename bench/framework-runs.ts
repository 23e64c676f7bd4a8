import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import type { Metrics } from '../federation/contract.js';
import { CoveyError } from '../shared/errors.js';
import { packagePath } from '../shared/node/files.js';
import { decodeSafetensors, encodeSafetensors } from '../shared/tensor/safetensors.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { type MonitorOptions, type PeakMemory, runMonitored } from './process-monitor.js';

/** One framework's run. Times count from the start of its first process. */
export interface BenchmarkRun {
  readonly rounds: readonly { readonly endedMs: number; readonly metrics: Metrics }[];
  /** Until the model was written. */
  readonly ms: number;
  readonly model: Tensors;
  readonly memory: PeakMemory;
}

/** The settings and tensor files that a Python baseline reads through baselines/work_folder.py. */
export interface BaselineInput {
  readonly settings: Readonly<Record<string, unknown>>;
  readonly files: Readonly<Record<string, Tensors>>;
}

/** Whether a baseline is already too slow to win, given the rounds that it has finished. */
export type EarlyStopCheck = (nowMs: number, rounds: BenchmarkRun['rounds']) => boolean;

export const baselineScriptPath = (name: string) => packagePath('bench', 'baselines', name);

export const COVEY_CLI = packagePath('dist', 'cli', 'main.js');

/** The mean length of the rounds after the first `skipped`. */
export const meanRoundMs = ({ rounds }: Pick<BenchmarkRun, 'rounds'>, skipped: number) =>
  (rounds[rounds.length - 1].endedMs - rounds[skipped - 1].endedMs) / (rounds.length - skipped);

/** The same, without the last round, in which Covey evaluates the model. */
export const meanTrainingRoundMs = ({ rounds }: BenchmarkRun, skipped: number) =>
  meanRoundMs({ rounds: rounds.slice(0, -1) }, skipped);

export async function withTempFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'covey-bench-'));
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

async function readResultModel(path: string, startedMs: number) {
  return { ms: (await stat(path)).mtimeMs - startedMs, model: decodeSafetensors(await readFile(path)).tensors };
}

/** Runs a Python baseline. Resolves to undefined if `stopEarly` stopped it. */
export const runBaseline = (
  command: readonly string[],
  { settings, files }: BaselineInput,
  { env, server, stopEarly }: Pick<MonitorOptions, 'env' | 'server'> & { stopEarly?: EarlyStopCheck },
): Promise<BenchmarkRun | undefined> =>
  withTempFolder(async (folder) => {
    await writeFile(join(folder, 'settings.json'), JSON.stringify(settings));
    for (const [name, tensors] of Object.entries(files))
      await writeFile(join(folder, `${name}.safetensors`), encodeSafetensors(tensors));
    const log = join(folder, 'rounds.jsonl');
    const result = join(folder, 'result.safetensors');
    const roundsSince = (startedMs: number) =>
      (existsSync(log) ? readFileSync(log, 'utf8').split('\n').slice(0, -1) : [])
        .map((line) => JSON.parse(line))
        .map(({ atMs, metrics }) => ({ endedMs: atMs - startedMs, metrics }));
    const { startedMs, stopped, memory } = await runMonitored(command, {
      env: { ...env, COVEY_WORK_FOLDER: folder, FLWR_HOME: join(folder, 'home'), PYTHONDONTWRITEBYTECODE: '1' },
      server,
      tooSlow: stopEarly && ((originMs) => stopEarly(Date.now() - originMs, roundsSince(originMs))),
    });
    return stopped
      ? undefined
      : { rounds: roundsSince(startedMs), memory, ...(await readResultModel(result, startedMs)) };
  });

/** `covey simulate` on the CPU, as a user would start it. */
export const runCovey = (job: object, flags: readonly string[] = []): Promise<BenchmarkRun> =>
  withTempFolder(async (folder) => {
    const file = join(folder, 'job.yaml');
    const out = join(folder, 'run');
    const lines = new PassThrough();
    await writeFile(file, JSON.stringify(job));
    const roundEnds: { atMs: number; metrics: Metrics }[] = [];
    createInterface({ input: lines }).on('line', (line) => {
      const { event, metrics } = JSON.parse(line);
      if (event === 'round') roundEnds.push({ atMs: Date.now(), metrics });
    });
    const { startedMs, memory } = await runMonitored(
      [process.execPath, COVEY_CLI, 'simulate', file, '--out', out, '--backend', 'cpu', '--json', ...flags],
      { server: /main\.js simulate/, onOutput: (text) => lines.write(text) },
    );
    const rounds = roundEnds.map(({ atMs, metrics }) => ({ endedMs: atMs - startedMs, metrics }));
    return { rounds, memory, ...(await readResultModel(join(out, 'model.safetensors'), startedMs)) };
  });

/** Throws unless Covey's result and the baseline's differ by at most `limit`. */
export function assertClose(what: string, difference: number, limit: number): void {
  if (!(difference <= limit))
    throw new CoveyError(
      'failed',
      `The two sides disagree: ${what} differ by ${difference}, and the limit is ${limit}.`,
    );
}
