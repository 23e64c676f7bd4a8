import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Metrics } from '../../methods/contract.js';
import { checkJob } from '../../methods/registry.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { ifAbsent, writeAtomically } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import { range } from '../../shared/records.js';
import { setIn } from '../job-file.js';
import { simulate } from '../simulate.js';
import { prepareDataset } from './data.js';
import { type Experiment, type Trial, trialsOf } from './plan.js';

interface Outcome {
  readonly metrics: Metrics;
  /** [round, accuracy], for the rounds that were scored. */
  readonly curve: readonly (readonly [number, number])[];
}

export type Result = Omit<Trial, 'job' | 'dataset'> & Outcome;

export interface ExperimentOptions {
  readonly out: string;
  /** The folder of published data sets. */
  readonly data: string;
  /** Trials at a time. */
  readonly parallel: number;
  onResult?(result: Result, folder: string, done: number, all: number): void;
}

/**
 * Runs every arm in every cell on every seed. A trial's folder is named by its job, so a repeated command resumes, and
 * experiments that have a trial in common run it once.
 */
export async function runExperiment(
  experiment: Experiment,
  { out, data, parallel, onResult }: ExperimentOptions,
): Promise<Result[]> {
  const trials = [];
  for (const { job: written, dataset, ...trial } of trialsOf(experiment)) {
    const name = digestOf(JSON.stringify([dataset, (await checkJob(written)).job])).slice(0, 16);
    const job = setIn(written, ['data', 'path'], await prepareDataset(dataset, data, join(out, 'data')));
    trials.push({ trial, job, folder: join(out, 'trials', name) });
  }

  const outcomes = new Map<string, Promise<Outcome>>();
  const results: Result[] = [];
  const queue = trials.values();
  const work = async () => {
    for (const { trial, job, folder } of queue) {
      const outcome = outcomes.get(folder) ?? outcomeOf(job, folder, experiment.leakage, parallel > 1);
      outcomes.set(folder, outcome);
      const result = { ...trial, ...(await outcome) };
      results.push(result);
      onResult?.(result, folder, results.length, trials.length);
    }
  };
  await Promise.all(range(Math.min(parallel, trials.length)).map(work));
  return results;
}

async function outcomeOf(
  job: Record<string, unknown>,
  out: string,
  wantsLeakage: boolean,
  sharesMachine: boolean,
): Promise<Outcome> {
  const leakage = wantsLeakage && (await checkJob(job)).definition.name === 'fedpdm';
  const path = join(out, leakage ? 'outcome-with-leakage.json' : 'outcome.json');
  const saved = await readFile(path, 'utf8').catch(ifAbsent);
  if (saved) return JSON.parse(saved);
  const { metrics } = await simulate({ job, out, leakage, backend: 'cpu', workers: sharesMachine ? 1 : undefined });
  const { history } = await readStatus(out);
  const outcome: Outcome = {
    metrics,
    curve: history.flatMap((each) =>
      'accuracy' in each.metrics ? [[each.round, each.metrics.accuracy] as const] : [],
    ),
  };
  await writeAtomically(path, JSON.stringify(outcome));
  return outcome;
}
