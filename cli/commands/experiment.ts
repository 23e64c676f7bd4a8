import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import {
  buildDifferenceTable,
  buildScoreTable,
  buildTrialTable,
  describeDifferences,
  describeScores,
  type ExperimentSummary,
  hasComparisons,
} from '../../federation/experiment-summary.js';
import { formatScore } from '../../federation/metrics/descriptions.js';
import { createTrackers } from '../../server/trackers/run-tracking.js';
import { escapeUntrustedCsvCell } from '../../shared/csv-cell.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { writeAtomically } from '../../shared/node/files.js';
import { writePage } from '../../shared/node/pages.js';
import { describeTrial } from '../../simulations/experiments/design.js';
import {
  type Experiment,
  experimentSchema,
  readExperimentFile,
} from '../../simulations/experiments/experiment-file.js';
import { type PlanOptions, planTrials } from '../../simulations/experiments/plan.js';
import { checkReplacedSettings } from '../../simulations/experiments/replaced-settings.js';
import { type RunTrialsOptions, runTrials, type TrialResult } from '../../simulations/experiments/run-trials.js';
import { chooseMetrics, readMetric, summarizeExperiment } from '../../simulations/experiments/summarize.js';
import type { ExperimentFlags } from '../experiment-flags.js';
import { formatTable } from '../format.js';
import type { Output } from '../output.js';
import { trackerOptions } from '../tracker-flags.js';

interface ExperimentHooks extends Pick<PlanOptions, 'setUpTrial'> {
  /** Those about the file itself. They are shown before the first trial, and again with the results. */
  readonly warnings?: readonly string[];
  showResults(summary: ExperimentSummary, results: readonly TrialResult[]): Promise<void> | void;
}

function chooseParallel({ parallel, backend }: ExperimentFlags): number {
  if (backend === 'cpu') return parallel ?? availableParallelism();
  if (parallel && parallel > 1) throw inputError('On a GPU, trials run one at a time. Leave --parallel out.');
  return 1;
}

function chooseTrackers(experiment: Experiment, flags: ExperimentFlags) {
  const defaultName = flags.mlflow && (process.env.MLFLOW_EXPERIMENT_NAME || experiment.name);
  const trackers = trackerOptions({ ...flags, mlflowExperiment: flags.mlflowExperiment ?? defaultName });
  // Each trial makes its own. A bad setting is found here, and not as the failure of every trial.
  createTrackers(trackers);
  return trackers;
}

/** Shows each trial as it ends, and each warning once, however many trials give it. */
function createProgress(output: Output, experiment: Experiment, trialCount: number) {
  const shownWarnings = new Set<string>();
  return {
    onRunEvent({ label }, event) {
      if (event.event === 'round') output.setStatusLine(`${label}: round ${event.round}`);
      if (event.event === 'pretraining') output.log(`Pretraining ${event.model}. It is kept for later runs.`);
      if (event.event !== 'warning' || shownWarnings.has(event.message)) return;
      shownWarnings.add(event.message);
      output.log(`${label}: ${event.message}`);
    },
    onResult(result, doneCount) {
      const { cell, arm, seed, metrics, folder, failure } = result;
      output.record({ event: 'trial', cell, arm, seed, metrics, folder, failure: failure?.message });
      const [metric] = chooseMetrics(experiment, [result]);
      const value = readMetric(result, metric);
      const outcome = failure ? `failed. ${failure.message}` : `${metric} ${formatScore(metric, value)}  ${folder}`;
      output.log(`${doneCount}/${trialCount}  ${describeTrial(experiment, result)}: ${outcome}`);
    },
  } satisfies Partial<RunTrialsOptions>;
}

function throwIfAnyFailed(results: readonly TrialResult[]): void {
  const failures = results.flatMap(({ failure }) => failure ?? []);
  if (failures.length === 0) return;
  throw new CoveyError(
    failures.every(({ code }) => code === 'input') ? 'input' : 'failed',
    `${failures.length} of ${pluralize(results.length, 'trial')} failed. Repeating the command runs only those. The first: ${failures[0].message}`,
  );
}

/** Runs an experiment's trials, and writes its results. */
export async function runExperiment(
  output: Output,
  experiment: Experiment,
  flags: ExperimentFlags,
  { setUpTrial, warnings = [], showResults }: ExperimentHooks,
): Promise<void> {
  const { out, backend, threads, memory, plugin: plugins, set: overrides } = flags;
  const parallel = chooseParallel(flags);
  const trackers = chooseTrackers(experiment, flags);
  const trials = await planTrials(experiment, { out, backend, plugins, overrides, setUpTrial });
  for (const warning of warnings) output.log(warning);
  output.log(`${pluralize(trials.length, 'trial')}, ${Math.min(parallel, trials.length)} at a time.`);
  const progress = createProgress(output, experiment, trials.length);
  const results = await runTrials(trials, { backend, threads, memory, parallel, trackers, ...progress });
  output.setStatusLine('');

  const summary = summarizeExperiment(experiment, results, warnings);
  const csvPath = join(out, `${experiment.name}.csv`);
  const csvLines = buildTrialTable(summary).map((row) => `${row.map(escapeUntrustedCsvCell).join(',')}\n`);
  await writeAtomically(csvPath, csvLines.join(''));
  const reportPath = join(out, `${experiment.name}.html`);
  await writePage(reportPath, 'experiment', summary);
  await showResults(summary, results);
  for (const warning of summary.warnings) output.log(warning);
  output.record({ event: 'done', ...summary, csvPath, reportPath });
  output.print(`Trials: ${csvPath}\nReport: ${reportPath}`);
  throwIfAnyFailed(results);
}

export async function run(output: Output, path: string, flags: ExperimentFlags): Promise<void> {
  const experiment = await readExperimentFile(path, experimentSchema);
  await runExperiment(output, experiment, flags, {
    warnings: checkReplacedSettings(experiment),
    showResults(summary) {
      output.print(`${summary.title}\n${describeScores(summary)}\n\n${formatTable(buildScoreTable(summary))}\n`);
      if (hasComparisons(summary))
        output.print(`${describeDifferences(summary)}\n\n${formatTable(buildDifferenceTable(summary))}\n`);
    },
  });
}
