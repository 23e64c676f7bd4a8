import { join, resolve } from 'node:path';
import type { Metrics } from '../../methods/contract.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { inputError } from '../../shared/errors.js';
import { digestOf } from '../../shared/node/hash.js';
import { range } from '../../shared/records.js';
import { setIn } from '../job-file.js';
import { simulate } from '../simulate.js';
import { prepareDataset } from './data.js';
import { once } from './once.js';
import { type Experiment, type Plan, planOf, type Trial, trialsOf, withFolders } from './plan.js';
import { measure, type Probe } from './probes.js';
import { checkTrial, pluginsFor } from './verifiers/index.js';

interface Outcome {
  readonly metrics: Metrics;
  readonly history: readonly { readonly round: number; readonly metrics: Metrics }[];
}

export type Result = Omit<Trial, keyof Plan> & Outcome;

export interface ExperimentOptions {
  readonly out: string;
  /** The folder of published data sets. */
  readonly data: string;
  /** Trials at a time. */
  readonly parallel: number;
  onResult?(result: Result, folder: string, done: number, all: number): void;
}

/** A job that is ready to run, once those that it starts from have. */
interface Run {
  readonly name: string;
  readonly folder: string;
  readonly job: Plan['job'];
  readonly after: readonly Run[];
}

/** A run is named by its job, so a repeated command resumes, and experiments that have a job in common run it once. */
async function prepare(
  { dataset, job }: Plan,
  starts: ReadonlyMap<string, Run>,
  options: ExperimentOptions,
): Promise<Run> {
  const path = dataset && (await prepareDataset(dataset, options.data, join(options.out, 'data')));
  const after: Run[] = [];
  const located = withFolders(job, (wanted) => {
    const start = starts.get(wanted);
    if (start) after.push(start);
    const folder = wanted === 'data' ? path : start?.folder;
    if (!folder) throw inputError(`$${wanted} is neither one of the experiment's starts nor its data set.`);
    return resolve(folder);
  });
  const checked = (await checkTrial(job)).job;
  const name = digestOf(JSON.stringify([dataset, checked, ...after.map((each) => each.name)])).slice(0, 16);
  const complete = path && !checked.data.path ? setIn(located, ['data', 'path'], path) : located;
  return { name, after, folder: join(options.out, 'trials', name), job: complete };
}

/** Runs every arm in every cell on every seed. */
export async function runExperiment(experiment: Experiment, options: ExperimentOptions): Promise<Result[]> {
  const { parallel, onResult } = options;
  const trials = [];
  for (const { job, dataset, probe, ...trial } of trialsOf(experiment)) {
    const starts = new Map<string, Run>();
    for (const [name, keys] of Object.entries(experiment.starts))
      starts.set(name, await prepare(planOf(keys, { seed: trial.seed }), starts, options));
    trials.push({ trial, probe, run: await prepare({ job, dataset }, starts, options) });
  }

  const begun = new Map<string, Promise<Outcome>>();
  const finish = (run: Run): Promise<Outcome> => {
    const outcome =
      begun.get(run.name) ??
      Promise.all(run.after.map(finish)).then(() => outcomeOf(run, experiment.leakage, parallel > 1));
    begun.set(run.name, outcome);
    return outcome;
  };
  const results: Result[] = [];
  const queue = trials.values();
  const work = async () => {
    for (const { trial, probe, run } of queue) {
      await Promise.all(run.after.map(finish));
      const { metrics, history } = probe && !probe.trained ? { metrics: {}, history: [] } : await finish(run);
      const result = { ...trial, history, metrics: { ...metrics, ...(probe && (await probed(run, probe))) } };
      results.push(result);
      onResult?.(result, run.folder, results.length, trials.length);
    }
  };
  await Promise.all(range(Math.min(parallel, trials.length)).map(work));
  return results;
}

const probed = ({ job, folder }: Run, probe: Probe) =>
  once(join(folder, `probe-${digestOf(JSON.stringify(probe)).slice(0, 8)}.json`), () => measure(probe, job, folder));

async function outcomeOf({ job, folder: out }: Run, wantsLeakage: boolean, sharesMachine: boolean): Promise<Outcome> {
  const leakage = wantsLeakage && (await checkTrial(job)).definition.name === 'fedpdm';
  return once(join(out, leakage ? 'outcome-with-leakage.json' : 'outcome.json'), async () => {
    const workers = sharesMachine ? 1 : undefined;
    const { metrics } = await simulate({ job, out, leakage, workers, backend: 'cpu', plugins: pluginsFor(job) });
    const history = (await readStatus(out)).history.map((each) => ({ round: each.round, metrics: each.metrics }));
    return { metrics, history };
  });
}
