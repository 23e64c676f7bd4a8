import { join, resolve } from 'node:path';
import type { Metrics } from '../../federation/contract.js';
import { setIn } from '../../jobs/node/job-file.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { inputError } from '../../shared/errors.js';
import { mean, range } from '../../shared/math.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { simulate } from '../../simulations/simulate.js';
import { prepareDataset } from './datasets/prepare.js';
import {
  type Experiment,
  expandTrials,
  mergeTrialSpec,
  substituteFolders,
  type Trial,
  type TrialSpec,
} from './experiment.js';
import { readOrCompute } from './json-cache.js';
import { type Probe, runProbe } from './probes.js';
import type { ProblemScores } from './problem-scores.js';
import { resolveTrialJob, verifierPluginPaths } from './verifiers/index.js';

interface TrialMetrics {
  readonly metrics: Metrics;
  readonly history: readonly { readonly round: number; readonly metrics: Metrics }[];
}

export type TrialResult = Omit<Trial, keyof TrialSpec> & TrialMetrics & { readonly problemScores?: ProblemScores };

export interface ExperimentOptions {
  readonly out: string;
  /** The folder of published data sets. */
  readonly data: string;
  /** Trials at a time. */
  readonly parallel: number;
  onResult?(result: TrialResult, folder: string, done: number, trialCount: number): void;
}

/** A job with its paths filled in. The runs in `prerequisites` make the models that it starts from. */
interface PreparedRun {
  readonly name: string;
  readonly folder: string;
  readonly job: TrialSpec['job'];
  readonly prerequisites: readonly PreparedRun[];
  /** The folder of its data set. */
  readonly dataFolder?: string;
}

/** A run's name is a hash of its job, so a repeated command resumes, and experiments share the runs of equal jobs. */
async function prepareRun(
  { dataset, job }: TrialSpec,
  starts: ReadonlyMap<string, PreparedRun>,
  options: ExperimentOptions,
): Promise<PreparedRun> {
  const path = dataset && (await prepareDataset(dataset, options.data, join(options.out, 'data')));
  const prerequisites: PreparedRun[] = [];
  const jobWithFolders = substituteFolders(job, (placeholder) => {
    const start = starts.get(placeholder);
    if (start) prerequisites.push(start);
    const folder = placeholder === 'data' ? path : start?.folder;
    if (!folder) throw inputError(`$${placeholder} is neither one of the experiment's starts nor its data set.`);
    return resolve(folder);
  });
  const resolvedJob = (await resolveTrialJob(job)).job;
  const name = sha256Sync(JSON.stringify([dataset, resolvedJob, ...prerequisites.map((each) => each.name)])).slice(
    0,
    16,
  );
  const runnableJob = path && !resolvedJob.data.path ? setIn(jobWithFolders, ['data', 'path'], path) : jobWithFolders;
  return { name, prerequisites, folder: join(options.out, 'trials', name), job: runnableJob, dataFolder: path };
}

/** Runs every arm in every cell on every seed. */
export async function runExperiment(experiment: Experiment, options: ExperimentOptions): Promise<TrialResult[]> {
  const { parallel, onResult } = options;
  const trials = [];
  for (const { job, dataset, probe, ...trial } of expandTrials(experiment)) {
    const starts = new Map<string, PreparedRun>();
    for (const [name, keys] of Object.entries(experiment.starts))
      starts.set(name, await prepareRun(mergeTrialSpec({ seed: trial.seed }, keys), starts, options));
    trials.push({ trial, probe, run: await prepareRun({ job, dataset }, starts, options) });
  }

  const startedRuns = new Map<string, Promise<TrialMetrics>>();
  const runOnce = (run: PreparedRun): Promise<TrialMetrics> => {
    const outcome =
      startedRuns.get(run.name) ??
      Promise.all(run.prerequisites.map(runOnce)).then(() => runCachedTrial(run, experiment.leakage, parallel > 1));
    startedRuns.set(run.name, outcome);
    return outcome;
  };
  const results: TrialResult[] = [];
  const queue = trials.values();
  const drainQueue = async () => {
    for (const { trial, probe, run } of queue) {
      await Promise.all(run.prerequisites.map(runOnce));
      const { metrics, history } = probe && !probe.trained ? { metrics: {}, history: [] } : await runOnce(run);
      const probed = probe && (await runCachedProbe(run, probe));
      const result = { ...trial, ...probed, history, metrics: { ...metrics, ...probed?.metrics } };
      results.push(result);
      onResult?.(result, run.folder, results.length, trials.length);
    }
  };
  await Promise.all(range(Math.min(parallel, trials.length)).map(drainQueue));
  return results;
}

async function runCachedProbe({ job, folder, dataFolder = '' }: PreparedRun, probe: Probe) {
  const cachePath = join(folder, `probe-${sha256Sync(JSON.stringify(probe)).slice(0, 8)}.json`);
  const probeWithFolders = substituteFolders(probe, () => resolve(dataFolder)) as Probe;
  const values: Record<string, number | readonly number[]> = await readOrCompute(cachePath, () =>
    runProbe(probeWithFolders, job, folder),
  );
  return {
    metrics: mapValues(values, (value) => (Array.isArray(value) ? mean(value) : (value as number))),
    problemScores: pickBy(values, Array.isArray) as ProblemScores,
  };
}

async function runCachedTrial(
  { job, folder: out }: PreparedRun,
  wantsLeakage: boolean,
  sharesMachine: boolean,
): Promise<TrialMetrics> {
  const leakage = wantsLeakage && (await resolveTrialJob(job)).definition.name === 'fedpdm';
  return readOrCompute(join(out, leakage ? 'outcome-with-leakage.json' : 'outcome.json'), async () => {
    const workers = sharesMachine ? 1 : undefined;
    const { metrics } = await simulate({
      job,
      out,
      leakage,
      workers,
      backend: 'cpu',
      plugins: verifierPluginPaths(job),
    });
    const history = (await readStatus(out)).history.map((each) => ({ round: each.round, metrics: each.metrics }));
    return { metrics, history };
  });
}
