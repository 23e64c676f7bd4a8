import { join } from 'node:path';
import type { Metrics } from '../../federation/contract.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { CoveyError, inputError, type PackedError, packError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { type SimulateOptions, simulate } from '../simulate.js';
import type { TrialKey } from './design.js';
import { readOrCompute } from './json-cache.js';
import type { PlannedRun, PlannedTrial, TrialMeasurement } from './plan.js';

const OUTCOME_FORMAT = 1;

interface RunOutcome {
  readonly metrics: Metrics;
  readonly history: readonly { readonly round: number; readonly metrics: Metrics }[];
}

export interface TrialResult extends TrialKey, RunOutcome, TrialMeasurement {
  readonly folder: string;
  /** A trial that has failed has no metrics. */
  readonly failure?: PackedError;
}

export interface RunTrialsOptions extends Pick<SimulateOptions, 'backend' | 'threads' | 'memory' | 'trackers'> {
  /** Trials at a time. */
  readonly parallel: number;
  onRunEvent?(run: PlannedRun, event: Parameters<Required<SimulateOptions>['onEvent']>[0]): void;
  onResult?(result: TrialResult, doneCount: number): void;
}

const NO_OUTCOME: RunOutcome = { metrics: {}, history: [] };

async function simulateRun(run: PlannedRun, tags: Record<string, string>, options: RunTrialsOptions) {
  const { job, folder: out, plugins, leakage, label } = run;
  const { backend, threads, memory, trackers, parallel } = options;
  const { metrics } = await simulate({
    job,
    out,
    plugins,
    leakage,
    backend,
    threads,
    memory,
    workers: parallel > 1 ? 1 : undefined,
    trackers: trackers && { ...trackers, runName: label, tags },
    onEvent: (event) => options.onRunEvent?.(run, event),
  });
  const history = (await readStatus(out)).history.map((each) => ({ round: each.round, metrics: each.metrics }));
  return { format: OUTCOME_FORMAT, metrics, history };
}

/** A finished run is not opened again, unless there are trackers, which may lack some of its rounds. */
async function getOutcome(run: PlannedRun, tags: Record<string, string>, options: RunTrialsOptions) {
  const compute = () => simulateRun(run, tags, options);
  const path = join(run.folder, run.leakage ? 'outcome-with-leakage.json' : 'outcome.json');
  const { format, metrics, history } = await (options.trackers ? compute() : readOrCompute(path, compute));
  if (format > OUTCOME_FORMAT) throw inputError(`${path} has format ${format}, which is from a newer Covey.`);
  return { metrics, history };
}

/** Runs the trials, and each start that they need. One that fails, as by diverging, does not stop the others. */
export async function runTrials(trials: readonly PlannedTrial[], options: RunTrialsOptions): Promise<TrialResult[]> {
  const outcomes = new Map<string, Promise<RunOutcome>>();
  async function runPrerequisites({ prerequisites }: PlannedRun): Promise<void> {
    for (const start of prerequisites) {
      await runPrerequisites(start);
      await runOnce(start, {}).catch((error) => {
        const { code, message } = packError(error);
        throw new CoveyError(code, `It needs "${start.label}", which failed: ${message}`);
      });
    }
  }
  function runOnce(run: PlannedRun, tags: Record<string, string>): Promise<RunOutcome> {
    const outcome = outcomes.get(run.name) ?? getOutcome(run, tags, options);
    outcomes.set(run.name, outcome);
    return outcome;
  }
  async function runTrial({ run, ...key }: PlannedTrial): Promise<TrialResult> {
    const { folder } = run;
    try {
      await runPrerequisites(run);
      const tags = { 'covey.cell': key.cell, 'covey.arm': key.arm };
      const { metrics, history } = run.skipsTraining ? NO_OUTCOME : await runOnce(run, tags);
      const measured = await run.measure?.(run);
      return { ...key, ...measured, folder, history, metrics: { ...metrics, ...measured?.metrics } };
    } catch (error) {
      return { ...key, ...NO_OUTCOME, folder, failure: packError(error) };
    }
  }

  const results: TrialResult[] = [];
  let doneCount = 0;
  const queue = trials.entries();
  const drainQueue = async () => {
    for (const [index, trial] of queue) {
      results[index] = await runTrial(trial);
      doneCount++;
      options.onResult?.(results[index], doneCount);
    }
  };
  await Promise.all(range(Math.min(options.parallel, trials.length)).map(drainQueue));
  return results;
}
