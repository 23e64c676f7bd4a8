import { mean, total } from '../../shared/math.js';
import type { Experiment } from './experiment.js';
import type { TrialResult } from './run.js';

/** How a metric is shown. The first pattern that matches its name applies. */
const METRIC_FORMATS = [
  // Percent.
  {
    pattern:
      /^(accuracy|passAt1|serverPassAt1|tokenProbability|peers|clipped|reused|pairAccuracy|positive|finished|distinct)/,
    scale: 100,
    digits: 1,
  },
  // Megabytes.
  { pattern: /^bytes/, scale: 1e-6, digits: 2 },
  { pattern: /(hr10|ndcg10)Error/, scale: 1, digits: 4 },
  {
    pattern:
      /^(divergence|rate|overlap|sns|coverage|kept|anchors|breadth)|auc|mrr|ndcg|hits|hr10|recall|map100|gain|agreement|violat|exact5|unjudged|score|rate$|accuracy|inferred|majority|rouge|cosine|bestOf|cue|edited|withheld/i,
    scale: 1,
    digits: 3,
  },
];
const DEFAULT_FORMAT = { scale: 1, digits: 2 };

/** The mean, and the sample standard deviation. */
function formatMeanAndDeviation(metric: string, values: number[]): string {
  if (values.length === 0) return '';
  const { scale, digits } = METRIC_FORMATS.find(({ pattern }) => pattern.test(metric)) ?? DEFAULT_FORMAT;
  const average = mean(values);
  const deviation = Math.sqrt(total(values.map((value) => (value - average) ** 2)) / (values.length - 1));
  return (values.length > 1 ? [average, deviation] : [average])
    .map((value) => (scale * value).toFixed(digits))
    .join(' ± ');
}

const roundReducers: Record<string, (values: number[]) => number> = {
  mean,
  first: ([value]) => value,
  last: (values) => values[values.length - 1],
  peak: (values) => Math.max(...values),
};

/** A metric's final value. A suffix of `.mean`, `.first`, `.last` or `.peak` summarizes its values over the rounds. */
function readMetric({ metrics, history }: TrialResult, metric: string): number | undefined {
  const [, name, reducer] = /^(.*)\.(mean|first|last|peak)$/.exec(metric) ?? [];
  if (!name) return metrics[metric];
  const values = history.flatMap((round) => round.metrics[name] ?? []);
  return values.length ? roundReducers[reducer](values) : undefined;
}

/** Markdown, with a row for each arm. One metric gets a column for each cell, and several get rows for each cell. */
export function formatResultsTable({ cells, arms, metrics }: Experiment, results: readonly TrialResult[]): string {
  const formatEntry = (arm: string, cell: string, metric: string) =>
    formatMeanAndDeviation(
      metric,
      results
        .filter((result) => result.arm === arm && result.cell === cell)
        .flatMap((result) => readMetric(result, metric) ?? []),
    );
  const armNames = Object.keys(arms);
  const cellNames = Object.keys(cells);
  const buildColumnPerCell = () => [
    ['', ...cellNames],
    ...armNames.map((arm) => [arm, ...cellNames.map((cell) => formatEntry(arm, cell, metrics[0]))]),
  ];
  const buildMetricsRow = (cell: string, arm: string) => [
    cellNames.length > 1 ? `${cell}: ${arm}` : arm,
    ...metrics.map((metric) => formatEntry(arm, cell, metric)),
  ];
  const buildColumnPerMetric = () => [
    ['', ...metrics],
    ...cellNames.flatMap((cell) => armNames.map((arm) => buildMetricsRow(cell, arm))),
  ];
  const [header, ...rows] =
    metrics.length === 1 && cellNames.length > 1 ? buildColumnPerCell() : buildColumnPerMetric();
  return [header, header.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}
