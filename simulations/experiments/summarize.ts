import { basename } from 'node:path';
import type {
  ArmScore,
  CellSummary,
  Curve,
  ExperimentSummary,
  PairedDifference,
} from '../../federation/experiment-summary.js';
import { thinHistory } from '../../federation/history.js';
import { chooseHeadlineMetric } from '../../federation/metrics/headline.js';
import { mean } from '../../shared/math.js';
import { suggestName } from '../../shared/suggest.js';
import type { Experiment } from './experiment-file.js';
import { pairedInterval, sampleDeviation } from './paired-interval.js';
import type { TrialResult } from './run-trials.js';

const ROUND_REDUCERS: Record<string, (values: number[]) => number> = {
  mean,
  first: ([value]) => value,
  last: (values) => values[values.length - 1],
  peak: (values) => values.reduce((a, b) => Math.max(a, b)),
};

/** A suffix of `.mean`, `.first`, `.last` or `.peak` summarizes a metric's values over the rounds. */
function parseMetric(metric: string) {
  const [, name = metric, reducer] = /^(.*)\.(mean|first|last|peak)$/.exec(metric) ?? [];
  return { name, reduce: reducer ? ROUND_REDUCERS[reducer] : undefined };
}

const listRounds = ({ history }: TrialResult, name: string) =>
  history.flatMap(({ round, metrics }) => (Number.isFinite(metrics[name]) ? [{ round, value: metrics[name] }] : []));

export function readMetric(result: TrialResult, metric: string): number | undefined {
  const { name, reduce } = parseMetric(metric);
  if (!reduce) return Number.isFinite(result.metrics[name]) ? result.metrics[name] : undefined;
  const values = listRounds(result, name).map(({ value }) => value);
  return values.length > 0 ? reduce(values) : undefined;
}

/** It has only the rounds that every seed reached, so that it does not jump where one stopped early. */
function averageCurves(results: readonly TrialResult[], name: string): Curve {
  const finished = results.filter(({ failure }) => !failure);
  const valuesByRound = new Map<number, number[]>();
  for (const { round, value } of finished.flatMap((result) => listRounds(result, name)))
    valuesByRound.set(round, [...(valuesByRound.get(round) ?? []), value]);
  const points = [...valuesByRound]
    .filter(([, values]) => values.length === finished.length)
    .map(([round, values]) => ({ round, value: mean(values) }));
  return thinHistory(points).map(({ round, value }) => [round, value]);
}

function summarizeScores(bySeed: readonly (number | undefined)[]): ArmScore | undefined {
  const values = bySeed.filter((value) => value !== undefined);
  if (values.length === 0) return undefined;
  const deviation = values.length > 1 ? sampleDeviation(values) : undefined;
  return { mean: mean(values), deviation, missingSeeds: bySeed.length - values.length };
}

export function summarizeDifferences(differences: number[], missingSeeds: number): PairedDifference | undefined {
  if (differences.length === 0) return undefined;
  return { mean: mean(differences), ...pairedInterval(differences), missingSeeds };
}

const byName = <Value>(names: readonly string[], compute: (name: string) => Value) =>
  Object.fromEntries(names.map((name) => [name, compute(name)]));

/** `results` are those of the cell. */
function summarizeCell(experiment: Experiment, metrics: readonly string[], results: readonly TrialResult[]) {
  const { seeds, arms, comparisons } = experiment;
  const ofArm = (arm: string) => results.filter((result) => result.arm === arm);
  const readBySeed = (arm: string, metric: string) => {
    const values = new Map(ofArm(arm).map((result) => [result.seed, readMetric(result, metric)]));
    return seeds.map((seed) => values.get(seed));
  };
  const compare = (arm: string, rival: string, metric: string) => {
    const rivalValues = readBySeed(rival, metric);
    const differences = readBySeed(arm, metric).flatMap((value, i) =>
      value === undefined || rivalValues[i] === undefined ? [] : value - rivalValues[i],
    );
    return summarizeDifferences(differences, seeds.length - differences.length);
  };
  const curveNames = metrics.map((metric) => parseMetric(metric).name);
  return {
    arms: arms.map(({ name }) => ({
      name,
      scores: byName(metrics, (metric) => summarizeScores(readBySeed(name, metric))),
      curves: byName(curveNames, (metric) => averageCurves(ofArm(name), metric)),
    })),
    comparisons: comparisons.map(([arm, rival]) => ({
      arm,
      rival,
      differences: byName(metrics, (metric) => compare(arm, rival, metric)),
    })),
  } satisfies Omit<CellSummary, 'name'>;
}

/** The file's metrics, or else the one that these runs are judged by. */
export function chooseMetrics({ metrics }: Experiment, results: readonly TrialResult[]): string[] {
  return metrics ?? [chooseHeadlineMetric(Object.assign({}, ...results.map((result) => result.metrics))) ?? 'accuracy'];
}

function warnOfUnknownMetrics(metrics: readonly string[], results: readonly TrialResult[]): string[] {
  if (results.every(({ failure }) => failure)) return [];
  const known = [...new Set(results.flatMap((result) => Object.keys(result.metrics)))];
  return metrics
    .filter((metric) => results.every((result) => readMetric(result, metric) === undefined))
    .map((metric) => `No trial reports the metric "${metric}". ${suggestName(parseMetric(metric).name, known)}`);
}

export function summarizeExperiment(
  experiment: Experiment,
  results: readonly TrialResult[],
  warnings: readonly string[] = [],
): ExperimentSummary {
  const metrics = chooseMetrics(experiment, results);
  const ofCell = (cell: string) => results.filter((result) => result.cell === cell);
  return {
    title: experiment.title,
    seeds: experiment.seeds,
    metrics,
    cells: experiment.cells.map(({ name }) => ({ name, ...summarizeCell(experiment, metrics, ofCell(name)) })),
    trials: results.map((result) => ({
      cell: result.cell,
      arm: result.arm,
      seed: result.seed,
      run: basename(result.folder),
      values: byName(metrics, (metric) => readMetric(result, metric)),
      failure: result.failure?.message,
    })),
    warnings: [...warnings, ...warnOfUnknownMetrics(metrics, results)],
  };
}
