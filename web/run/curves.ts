// Chooses the curves of a run from the metrics that it has reported.

import {
  findBetterDirection,
  formatNumber,
  isBookkeepingMetric,
  isPercentMetric,
  isUncertaintyMetric,
  labelMetric,
} from '../../federation/metrics/descriptions.js';
import { findHeadline, type ScoredRun } from '../../federation/metrics/headline.js';
import type { ReportedRound, RunReport } from '../../federation/report.js';
import { formatBytes, toValidationMetricName } from '../../shared/format.js';
import type { ChartData, ChartLine, Point } from '../components/plot.js';

export interface Curve extends ChartData {
  /** Whether it shows how good the model is, how its training goes, or what the rounds cost. */
  readonly topic: 'score' | 'training' | 'cost';
  /** The metric that another run can be compared on in this chart. */
  readonly metric?: string;
}

/** A run to draw beside the main one. */
export interface ComparedRun extends Pick<RunReport, 'history'> {
  readonly label: string;
}

type History = RunReport['history'];

/** Each of these gets a chart, in this order after the headline's. The metrics beside it are drawn in the same chart. */
const SCORE_CHARTS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  accuracy: { accuracyWorst: 'worst site' },
  auc: { prAuc: 'average precision' },
  rmse: { mae: 'MAE', persistenceRmse: 'persistence' },
  r2: {},
  concordance: {},
  dice: { iou: 'IoU' },
  microF1: { macroF1: 'macro F1' },
  passAt1: { serverPassAt1: "server's model" },
  rewardAccuracy: {},
  ndcg10: {
    bm25Ndcg10: 'BM25',
    cosineNdcg10: 'cosine',
    frozenNdcg10: 'frozen encoder',
    popularityNdcg10: 'popularity',
  },
  mrr: { recurrenceMrr: 'recurrence' },
  hr10: { popularityHr10: 'popularity' },
  hits10: { hits1: 'Hits@1', hits3: 'Hits@3' },
  recall100: { bm25Recall100: 'BM25', cosineRecall100: 'cosine' },
};
const TRAINING_CHARTS = ['reward', 'rewardMargin', 'entropy', 'responseTokens', 'staleness'];
/** How many charts the metrics of a plugin or an external model get, beside its headline. */
const MAX_OTHER_CHARTS = 4;
/** Grey. */
const COMPARED_COLOUR = 7;

const formatPercent = (value: number) => `${Number((100 * value).toFixed(1))}%`;
/** Without the zeros that would only widen an axis. */
const formatTick = (value: number) => formatNumber(value).replace(/(\.\d*[1-9])0+$|\.0+$/, '$1');

const buildLine = (history: History, label: string, getValue: (round: ReportedRound) => number | undefined) => ({
  label,
  points: history.flatMap((round): Point[] => {
    const value = getValue(round);
    return typeof value === 'number' ? [[round.round, value]] : [];
  }),
});

const buildMetricLines = (history: History, labels: Readonly<Record<string, string>>) =>
  Object.entries(labels).map(([name, label]) => buildLine(history, label, ({ metrics }) => metrics[name]));

/** The lines of one score: on the test rows, as the mean over sites, and on the validation rows. */
function labelScoreLines(history: History, name: string): Record<string, string> {
  const hasMean = history.some(({ metrics }) => `${name}Mean` in metrics);
  const repeatsMean = hasMean && history.every(({ metrics }) => !('testRows' in metrics));
  return {
    ...(!repeatsMean && { [name]: 'test' }),
    [`${name}Mean`]: 'test, mean over sites',
    [toValidationMetricName(name)]: 'validation',
  };
}

function buildScoreChart(history: History, name: string): Curve {
  const companions = Object.hasOwn(SCORE_CHARTS, name) ? SCORE_CHARTS[name] : {};
  const isFraction = isPercentMetric(name) && history.every(({ metrics }) => !(metrics[name] > 1));
  return {
    title: labelMetric(name),
    topic: 'score',
    metric: name,
    formatValue: isFraction ? formatPercent : formatTick,
    lines: buildMetricLines(history, { ...labelScoreLines(history, name), ...companions }),
  };
}

/** The headline comes first. A model that reports none of Covey's own scores gets charts of those that it has. */
function listChartedScores(run: ScoredRun): string[] {
  const reported = [...new Set(run.history.flatMap(({ metrics }) => Object.keys(metrics)))];
  const known = Object.keys(SCORE_CHARTS).filter((name) => reported.includes(name) || reported.includes(`${name}Mean`));
  const companions = known.flatMap((name) => Object.keys(SCORE_CHARTS[name]));
  const hasOwnChart = (name: string) =>
    !/^(loss|lossMean|trainLoss|validation[A-Z].*)$/.test(name) &&
    !TRAINING_CHARTS.includes(name) &&
    !companions.includes(name);
  const isUnknown = (name: string) => labelMetric(name) === name;
  const others = reported
    .filter((name) => isUnknown(name) && !isBookkeepingMetric(name) && !isUncertaintyMetric(name, reported))
    .filter((name) => known.length === 0 || (findBetterDirection(name) && !/[A-Z.]/.test(name)))
    .filter(hasOwnChart)
    .slice(0, MAX_OTHER_CHARTS);
  const headline = findHeadline(run)?.name.replace(/Mean$/, '');
  return [...new Set([...(headline && hasOwnChart(headline) ? [headline] : []), ...known, ...others])];
}

function buildTrainingCharts(history: History): Curve[] {
  const sites = [...new Set(history.flatMap(({ clientMetrics }) => Object.keys(clientMetrics)))].sort();
  const siteLines = (name: string) =>
    sites.map((site) => buildLine(history, site, ({ clientMetrics }) => clientMetrics[site]?.[name]));
  const sampleChart = (title: string, name: string, totalName: string) => ({
    title,
    fromZero: true,
    lines: sites.length > 0 ? siteLines(name) : buildMetricLines(history, { [totalName]: 'all sites' }),
  });
  const charts = [
    {
      title: 'Loss',
      metric: 'loss',
      lines: buildMetricLines(history, { trainLoss: 'training', ...labelScoreLines(history, 'loss') }),
    },
    ...TRAINING_CHARTS.map((name) => ({
      title: labelMetric(name),
      lines: buildMetricLines(history, { [name]: name === 'rewardMargin' ? 'test' : 'training' }),
    })),
    { title: "Each agent's capability", formatValue: formatPercent, lines: siteLines('capability') },
    sampleChart('Samples that the server learnt from', 'toServer', 'toServer'),
    sampleChart('Samples that sites learnt from', 'toClient', 'toClients'),
  ];
  return charts.map((chart) => ({ topic: 'training', formatValue: formatTick, ...chart }));
}

function buildCostCharts(history: History): Curve[] {
  const charts = [
    { title: 'Privacy spent', lines: buildMetricLines(history, { epsilon: 'epsilon' }) },
    {
      title: 'Bytes in a round',
      formatValue: formatBytes,
      lines: [
        buildLine(history, 'to sites', ({ bytesDown }) => bytesDown),
        buildLine(history, 'from sites', ({ bytesUp }) => bytesUp),
      ],
    },
    { title: 'Seconds in a round', lines: [buildLine(history, 'seconds', ({ seconds }) => seconds)] },
  ];
  return charts.map((chart) => ({ topic: 'cost', fromZero: true, formatValue: formatTick, ...chart }));
}

/** A run that was scored only at its end is drawn as a level line. */
function buildComparedLine(history: History, compared: ComparedRun, metric: string): ChartLine {
  const { label, points } = buildLine(compared.history, compared.label, ({ metrics }) => metrics[metric]);
  const line = { dashed: true, colour: COMPARED_COLOUR };
  if (points.length !== 1 || history.length < 2) return { ...line, label, points };
  const [[, value]] = points;
  const ends = [history[0], history[history.length - 1]];
  return { ...line, label: `${label}, at its end`, points: ends.map(({ round }) => [round, value]) };
}

/** Builds the charts for which the run has data. */
export function buildCurves(run: ScoredRun, compared?: ComparedRun): Curve[] {
  const { history } = run;
  const hasPoints = ({ points }: ChartLine) => points.length > 0;
  return [
    ...listChartedScores(run).map((name) => buildScoreChart(history, name)),
    ...buildTrainingCharts(history),
    ...buildCostCharts(history),
  ]
    .filter(({ lines }) => lines.some(hasPoints))
    .map((chart) => {
      const comparedLines = compared && chart.metric ? [buildComparedLine(history, compared, chart.metric)] : [];
      return { ...chart, lines: [...chart.lines, ...comparedLines].filter(hasPoints) };
    });
}
