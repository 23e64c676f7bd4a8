import { mean } from '../../shared/math.js';
import { type Experiment, listComparisons } from './experiment.js';
import { pairedInterval, sampleDeviation } from './paired-interval.js';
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

function formatValue(metric: string, value: number): string {
  const { scale, digits } = METRIC_FORMATS.find(({ pattern }) => pattern.test(metric)) ?? DEFAULT_FORMAT;
  return (scale * value).toFixed(digits);
}

/** The mean, and the sample standard deviation. */
function formatMeanAndDeviation(metric: string, values: number[]): string {
  if (values.length === 0) return '';
  const summary = values.length > 1 ? [mean(values), sampleDeviation(values)] : values;
  return summary.map((value) => formatValue(metric, value)).join(' ± ');
}

/** The mean difference, and its 95% interval. */
function formatDifference(metric: string, differences: number[]): string {
  if (differences.length === 0) return '';
  const formatSigned = (value: number) => (value >= 0 ? '+' : '') + formatValue(metric, value);
  const interval = pairedInterval(differences);
  if (!interval) return formatSigned(differences[0]);
  return `${formatSigned(interval.mean)} [${formatSigned(interval.low)}, ${formatSigned(interval.high)}]`;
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

/** An arm's values of a metric in one cell, by seed. */
function readBySeed(results: readonly TrialResult[], arm: string, cell: string, metric: string): Map<number, number> {
  const values = new Map<number, number>();
  for (const result of results) {
    const value = result.arm === arm && result.cell === cell ? readMetric(result, metric) : undefined;
    if (value !== undefined) values.set(result.seed, value);
  }
  return values;
}

interface Row {
  readonly label: string;
  formatEntry(cell: string, metric: string): string;
}

/** Markdown. One metric gets a column for each cell, and several get rows for each cell. */
function formatTable({ cells, metrics }: Experiment, rows: readonly Row[]): string {
  const cellNames = Object.keys(cells);
  const buildColumnPerCell = () => [
    ['', ...cellNames],
    ...rows.map((row) => [row.label, ...cellNames.map((cell) => row.formatEntry(cell, metrics[0]))]),
  ];
  const buildMetricsRow = (cell: string, row: Row) => [
    cellNames.length > 1 ? `${cell}: ${row.label}` : row.label,
    ...metrics.map((metric) => row.formatEntry(cell, metric)),
  ];
  const buildColumnPerMetric = () => [
    ['', ...metrics],
    ...cellNames.flatMap((cell) => rows.map((row) => buildMetricsRow(cell, row))),
  ];
  const [header, ...body] =
    metrics.length === 1 && cellNames.length > 1 ? buildColumnPerCell() : buildColumnPerMetric();
  return [header, header.map(() => '---'), ...body].map((line) => `| ${line.join(' | ')} |`).join('\n');
}

/** A row for each arm, with means and standard deviations over the seeds. */
export function formatResultsTable(experiment: Experiment, results: readonly TrialResult[]): string {
  const buildRow = (arm: string): Row => ({
    label: arm,
    formatEntry: (cell, metric) => formatMeanAndDeviation(metric, [...readBySeed(results, arm, cell, metric).values()]),
  });
  return formatTable(experiment, Object.keys(experiment.arms).map(buildRow));
}

/** A row for each pair of arms in `compare`, with their difference on the seeds that both have. */
export function formatDifferencesTable(experiment: Experiment, results: readonly TrialResult[]): string {
  const buildRow = ([arm, rival]: readonly [string, string]): Row => ({
    label: `${arm} − ${rival}`,
    formatEntry(cell, metric) {
      const rivalValues = readBySeed(results, rival, cell, metric);
      const differences = [...readBySeed(results, arm, cell, metric)].flatMap(([seed, value]) => {
        const rivalValue = rivalValues.get(seed);
        return rivalValue === undefined ? [] : value - rivalValue;
      });
      return formatDifference(metric, differences);
    },
  });
  return formatTable(experiment, listComparisons(experiment).map(buildRow));
}

/** As above, with a pair for each problem: its difference, averaged over the seeds that both arms have. */
export function formatProblemDifferencesTable(experiment: Experiment, results: readonly TrialResult[]): string {
  const buildRow = ([arm, rival]: readonly [string, string]): Row => ({
    label: `${arm} − ${rival}`,
    formatEntry(cell, metric) {
      const readScores = (name: string, seed: number) =>
        results.find((each) => each.arm === name && each.cell === cell && each.seed === seed)?.problemScores?.[metric];
      const differencesBySeed = experiment.seeds.flatMap((seed) => {
        const scores = readScores(arm, seed);
        const rivalScores = readScores(rival, seed);
        return scores && rivalScores ? [scores.map((score, i) => score - rivalScores[i])] : [];
      });
      const [firstSeed = []] = differencesBySeed;
      const differences = firstSeed.map((_, i) => mean(differencesBySeed.map((ofSeed) => ofSeed[i])));
      return formatDifference(metric, differences);
    },
  });
  return formatTable(experiment, listComparisons(experiment).map(buildRow));
}

export function formatReport(experiment: Experiment, results: readonly TrialResult[]): string {
  const sections = [
    `${experiment.title}\nMean ± standard deviation over seeds ${experiment.seeds.join(', ')}.`,
    formatResultsTable(experiment, results),
  ];
  if (listComparisons(experiment).length > 0)
    sections.push(
      "Differences paired by seed, with 95% intervals by Student's t.",
      formatDifferencesTable(experiment, results),
    );
  const hasProblemScores = results.some(({ problemScores }) => problemScores?.[experiment.metrics[0]]);
  if (listComparisons(experiment).length > 0 && hasProblemScores)
    sections.push(
      'Differences paired by problem, each averaged over the seeds. These intervals leave out the variation between seeds.',
      formatProblemDifferencesTable(experiment, results),
    );
  return `${sections.join('\n\n')}\n`;
}
