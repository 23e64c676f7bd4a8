import { toPlainMetricName } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import type { Metrics, RoundTables } from '../contract.js';
import type { RunReport } from '../report.js';
import { findBetterDirection, findInterval, isBookkeepingMetric, isUncertaintyMetric } from './descriptions.js';

/** The first of these that a run reports is its headline. A kind's own metric comes before those that it shares with others. */
const HEADLINE_METRICS = [
  ...['concordance', 'dice', 'microF1', 'rmse'],
  ...['passAt1', 'serverPassAt1', 'rewardAccuracy'],
  ...['ndcg10', 'mrr', 'hr10', 'intentAccuracy', 'score'],
  ...['accuracy', 'accuracyMean', 'rmseMean', 'auc'],
];
/** What methods report of the training itself. */
const TRAINING_METRIC = /^(train|reward$|logLikelihood$|staleness$|codesUsed$|to(Server|Clients)$)/;
/** With a rarer class than this, always guessing the other would have a fine accuracy. */
const MIN_BALANCED_FRACTION = 0.2;

export interface HeadlineHints {
  /** The metrics that the job or its kind of model would be judged by, best first. */
  readonly preferredMetrics?: readonly string[];
  readonly tables?: RoundTables;
}

function hasRareClass({ confusion }: RoundTables = {}): boolean {
  if (confusion?.counts.length !== 2) return false;
  const rows = confusion.counts.map((predictions) => total(predictions));
  return Math.min(...rows) < MIN_BALANCED_FRACTION * total(rows);
}

/** The metric that a run is judged by. A training loss is chosen only if nothing else was measured. */
export function chooseHeadlineMetric(metrics: Metrics, hints: HeadlineHints = {}): string | undefined {
  const names = Object.keys(metrics);
  // A plugin or an external model has scores with names of its own.
  const testScores = names.filter(
    (name) =>
      toPlainMetricName(name) === name &&
      !TRAINING_METRIC.test(name) &&
      !isBookkeepingMetric(name) &&
      !isUncertaintyMetric(name, names),
  );
  const candidates = [
    ...(hints.preferredMetrics ?? []),
    ...(hasRareClass(hints.tables) ? ['auc'] : []),
    ...HEADLINE_METRICS,
    ...testScores.filter((name) => findBetterDirection(name) === 'higher'),
    ...testScores.filter((name) => findBetterDirection(name) === 'lower'),
    'reward',
    ...testScores,
    'logLikelihood',
    'trainLoss',
  ];
  return candidates.find((name) => names.includes(name));
}

export interface Headline {
  readonly name: string;
  readonly value: number;
  /** A 95% confidence interval. */
  readonly interval?: readonly [number, number];
  /** The round that it is from, which need not be the last, since not every round is scored. */
  readonly round: number;
  /** Whether each site counts alike in it, and not each test row. */
  readonly isMeanOverSites: boolean;
}

export type ScoredRun = Pick<RunReport, 'history' | 'kept'> & HeadlineHints;

/** Each metric's latest value, or its value in the round that early stopping kept. */
export const collectLatestMetrics = ({ history, kept }: ScoredRun): Metrics =>
  kept?.metrics ?? Object.assign({}, ...history.map(({ metrics }) => metrics));

/** Where nothing is pooled, `accuracy` and its like repeat the means over sites. */
export const isMeanOverSites = (metrics: Metrics, name: string) =>
  name.endsWith('Mean') || (`${name}Mean` in metrics && !('testRows' in metrics));

export function findHeadline(run: ScoredRun): Headline | undefined {
  const name = chooseHeadlineMetric(collectLatestMetrics(run), run);
  const scored = name && (run.kept ?? run.history.findLast(({ metrics }) => name in metrics));
  if (!scored) return undefined;
  const { round, metrics } = scored;
  const interval = findInterval(metrics, name);
  return { name, value: metrics[name], interval, round, isMeanOverSites: isMeanOverSites(metrics, name) };
}
