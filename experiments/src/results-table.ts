// An experiment's tables in Markdown, with the units and digits that the docs use.
import {
  buildDifferenceTable,
  buildScoreTable,
  type Comparison,
  describeDifferences,
  describeScores,
  type ExperimentSummary,
  hasComparisons,
} from '../../federation/experiment-summary.js';
import { mean } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import type { TrialResult } from '../../simulations/experiments/run-trials.js';
import { summarizeDifferences } from '../../simulations/experiments/summarize.js';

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

const toMarkdown = ([header, ...body]: string[][]) =>
  [header, header.map(() => '---'), ...body].map((line) => `| ${line.join(' | ')} |`).join('\n');

export const formatDifferencesTable = (summary: ExperimentSummary) =>
  toMarkdown(buildDifferenceTable(summary, formatValue));

/** As above, with a pair for each problem: its difference, averaged over the seeds that both arms have. */
export function formatProblemDifferencesTable(summary: ExperimentSummary, results: readonly TrialResult[]): string {
  const pairByProblem = (cell: string, { arm, rival }: Comparison, metric: string) => {
    const readScores = (name: string, seed: number) =>
      results.find((each) => each.arm === name && each.cell === cell && each.seed === seed)?.problemScores?.[metric];
    const differencesBySeed = summary.seeds.flatMap((seed) => {
      const scores = readScores(arm, seed);
      const rivalScores = readScores(rival, seed);
      return scores && rivalScores ? [scores.map((score, i) => score - rivalScores[i])] : [];
    });
    const [firstSeed = []] = differencesBySeed;
    const differences = firstSeed.map((_, i) => mean(differencesBySeed.map((ofSeed) => ofSeed[i])));
    return summarizeDifferences(differences, summary.seeds.length - differencesBySeed.length);
  };
  const cells = summary.cells.map((cell) => ({
    ...cell,
    comparisons: cell.comparisons.map((pair) => ({
      ...pair,
      differences: mapValues(pair.differences, (_, metric) => pairByProblem(cell.name, pair, metric)),
    })),
  }));
  return formatDifferencesTable({ ...summary, cells });
}

export function formatReport(summary: ExperimentSummary, results: readonly TrialResult[]): string {
  const sections = [`${summary.title}\n${describeScores(summary)}`, toMarkdown(buildScoreTable(summary, formatValue))];
  if (hasComparisons(summary)) sections.push(describeDifferences(summary), formatDifferencesTable(summary));
  const hasProblemScores = results.some(({ problemScores }) => problemScores?.[summary.metrics[0]]);
  if (hasComparisons(summary) && hasProblemScores)
    sections.push(
      'Differences paired by problem, each averaged over the seeds. These intervals leave out the variation between seeds.',
      formatProblemDifferencesTable(summary, results),
    );
  return `${sections.join('\n\n')}\n`;
}
