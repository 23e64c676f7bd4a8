import { SettingError } from '../../shared/settings.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { EncodedLabels } from './encoded-labels.js';

/** By name, sums over test rows. Those of several sets of rows add up to those of all the rows together. */
export type TestSums = Readonly<Record<string, Float64Array>>;

/** One of the `TestSums`. */
export interface SumSpec {
  readonly length: number;
  /** Whether it holds numbers of rows. Other sums may have any sign. */
  readonly isCount?: boolean;
  /** Whether, over a few rows, it gives away their scores or their measured labels. */
  readonly isSensitive?: boolean;
}

/** The job's `evaluate` keys that apply to two classes. */
export interface BinaryOptions {
  /** By default the second class. */
  readonly positive?: string;
  /** A row counts as positive from this probability on. By default 0.5. */
  readonly threshold?: number;
}

/** Throws if the job has any of those keys. `reason` says why the data does not have two classes. */
export function refuseBinaryOptions(options: BinaryOptions, reason: string): void {
  const key = (['positive', 'threshold'] as const).find((each) => options[each] !== undefined);
  if (key) throw new SettingError(['evaluate', key], `it needs two classes, and ${reason}.`);
}

export type RocPoint = readonly [falsePositiveRate: number, truePositiveRate: number];

/** The results of an evaluation that are more than one number each. */
export interface ScoreTables {
  /** `counts[i][j]` rows have the label `classes[i]`, and were predicted as `classes[j]`. */
  readonly confusion?: { readonly classes: readonly string[]; readonly counts: readonly (readonly number[])[] };
  /** For each tenth of the probabilities that has rows: their mean probability, and the fraction that came true. */
  readonly calibration?: readonly { readonly rows: number; readonly predicted: number; readonly observed: number }[];
  /** Of two classes: some points of the ROC curve, from (0, 0) to (1, 1). */
  readonly roc?: { readonly positive: string; readonly points: readonly RocPoint[] };
}

export interface TestScores {
  /** One that the rows do not determine is NaN. */
  readonly metrics: Readonly<Record<string, number>>;
  readonly tables?: ScoreTables;
}

/** Scores a model in two steps, so that the rows of many sites can be scored together without leaving them. */
export interface PooledScorer {
  readonly specs: Readonly<Record<string, SumSpec>>;
  /** The metrics that need the sensitive sums. */
  readonly sensitiveMetrics: readonly string[];
  /** Whether a client's own scores, which are an accuracy or an RMSE, have no meaning for these labels. */
  readonly hasOnlyPooledMetrics?: boolean;
  /** `outputs` are `[rows, outputs]`. */
  sumRows(outputs: HostTensor, labels: EncodedLabels): TestSums;
  /** `totals` may cover more rows than `sums`, since every client gives its loss and accuracy. */
  scoreSums(sums: TestSums, totals: TestTotals): TestScores;
  /** Metrics of rows that are all at hand, which replace the estimates that their sums give. */
  computeExactMetrics?(outputs: HostTensor, labels: EncodedLabels): TestScores['metrics'];
}

export interface TestTotals {
  readonly rows: number;
  readonly correctRows: number;
  readonly lossSum: number;
}

export const createZeroSums = (specs: PooledScorer['specs']): TestSums =>
  Object.fromEntries(Object.entries(specs).map(([name, { length }]) => [name, new Float64Array(length)]));

export const sumValues = (values: Float64Array) => values.reduce((sum, value) => sum + value, 0);
