// The results of an experiment, and their tables, as the terminal and the report both show them.

import { pluralize } from '../shared/format.js';
import { formatNumber, isPercentMetric } from './metrics/descriptions.js';

/** A metric's value for one arm, over its seeds. */
export interface ArmScore {
  readonly mean: number;
  /** The sample standard deviation, of two seeds or more. */
  readonly deviation?: number;
  /** How many seeds have no value, as when a trial has failed. */
  readonly missingSeeds: number;
}

export interface PairedDifference {
  readonly mean: number;
  /** The bounds of its 95% interval, of two pairs or more. */
  readonly low?: number;
  readonly high?: number;
  readonly missingSeeds: number;
}

export type Curve = readonly (readonly [round: number, value: number])[];

export interface ArmSummary {
  readonly name: string;
  /** By metric. */
  readonly scores: Readonly<Record<string, ArmScore | undefined>>;
  /** By metric, averaged over the seeds. */
  readonly curves: Readonly<Record<string, Curve>>;
}

export interface Comparison {
  readonly arm: string;
  readonly rival: string;
  /** By metric, the arm's value less the rival's. */
  readonly differences: Readonly<Record<string, PairedDifference | undefined>>;
}

export interface CellSummary {
  readonly name: string;
  readonly arms: readonly ArmSummary[];
  readonly comparisons: readonly Comparison[];
}

export interface TrialSummary {
  readonly cell: string;
  readonly arm: string;
  readonly seed: number;
  /** The name of its run folder. */
  readonly run: string;
  readonly values: Readonly<Record<string, number | undefined>>;
  readonly failure?: string;
}

export interface ExperimentSummary {
  readonly title: string;
  readonly seeds: readonly number[];
  readonly metrics: readonly string[];
  readonly cells: readonly CellSummary[];
  readonly trials: readonly TrialSummary[];
  readonly warnings: readonly string[];
}

export type ValueFormatter = (metric: string, value: number) => string;

/** A metric keeps one unit, though the bound of an interval may pass 100%. An external model's may be in percent already. */
export function createValueFormatter({ trials }: ExperimentSummary): ValueFormatter {
  const isFraction = (metric: string) => trials.every(({ values }) => Math.abs(values[metric] ?? 0) <= 1);
  return (metric, value) =>
    isPercentMetric(metric) && isFraction(metric) ? `${(100 * value).toFixed(1)}%` : formatNumber(value);
}

export const describeScores = ({ seeds }: ExperimentSummary) =>
  seeds.length > 1 ? `Mean ± standard deviation over seeds ${seeds.join(', ')}.` : `Seed ${seeds[0]}.`;

export const describeDifferences = ({ seeds }: ExperimentSummary) =>
  seeds.length > 1
    ? "Differences paired by seed, with 95% intervals by Student's t."
    : 'Differences on that seed. An interval needs two seeds or more.';

const noteMissingSeeds = (count: number) => (count > 0 ? ` (${pluralize(count, 'seed')} missing)` : '');

function formatArmScore(score: ArmScore | undefined, format: (value: number) => string): string {
  if (!score) return '';
  const spread = score.deviation === undefined ? '' : ` ± ${format(score.deviation)}`;
  return format(score.mean) + spread + noteMissingSeeds(score.missingSeeds);
}

function formatDifference(difference: PairedDifference | undefined, format: (value: number) => string): string {
  if (!difference) return '';
  const { mean, low, high, missingSeeds } = difference;
  const signed = (value: number) => (value >= 0 ? '+' : '') + format(value);
  const interval = low === undefined || high === undefined ? '' : ` [${signed(low)}, ${signed(high)}]`;
  return signed(mean) + interval + noteMissingSeeds(missingSeeds);
}

interface Row {
  readonly label: string;
  formatEntry(metric: string): string;
}

/** The first row is the header. One metric gets a column for each cell, and several get rows for each cell. */
function layOutTable({ cells, metrics }: ExperimentSummary, listRows: (cell: CellSummary) => Row[]): string[][] {
  const rowsByCell = cells.map(listRows);
  if (metrics.length === 1 && cells.length > 1) {
    const toLine = ({ label }: Row, i: number) => [label, ...rowsByCell.map((rows) => rows[i].formatEntry(metrics[0]))];
    return [['', ...cells.map(({ name }) => name)], ...rowsByCell[0].map(toLine)];
  }
  const lines = cells.flatMap(({ name }, i) =>
    rowsByCell[i].map((row) => [
      cells.length > 1 ? `${name}: ${row.label}` : row.label,
      ...metrics.map(row.formatEntry),
    ]),
  );
  return [['', ...metrics], ...lines];
}

export const buildScoreTable = (summary: ExperimentSummary, formatValue = createValueFormatter(summary)) =>
  layOutTable(summary, ({ arms }) =>
    arms.map(({ name, scores }) => ({
      label: name,
      formatEntry: (metric) => formatArmScore(scores[metric], (value) => formatValue(metric, value)),
    })),
  );

export const buildDifferenceTable = (summary: ExperimentSummary, formatValue = createValueFormatter(summary)) =>
  layOutTable(summary, ({ comparisons }) =>
    comparisons.map(({ arm, rival, differences }) => ({
      label: `${arm} − ${rival}`,
      formatEntry: (metric) => formatDifference(differences[metric], (value) => formatValue(metric, value)),
    })),
  );

export const hasComparisons = ({ cells }: ExperimentSummary) => cells[0].comparisons.length > 0;

/** A row for each trial, with its values in full, for a CSV file. */
export const buildTrialTable = ({ metrics, trials }: ExperimentSummary): string[][] => [
  ['cell', 'arm', 'seed', ...metrics, 'run', 'failure'],
  ...trials.map(({ cell, arm, seed, values, run, failure }) =>
    [cell, arm, seed, ...metrics.map((metric) => values[metric]), run, failure].map((value) => String(value ?? '')),
  ),
];
