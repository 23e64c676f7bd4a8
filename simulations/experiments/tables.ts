import { mean, total } from '../../shared/records.js';
import type { Experiment } from './plan.js';
import type { Result } from './run.js';

/** The mean, and the sample standard deviation. Shares are in percent, and bytes in megabytes. */
function meanAndSpread(metric: string, values: number[]): string {
  if (values.length === 0) return '';
  const [scale, digits] =
    /^(accuracy|passAt1|serverPassAt1|tokenProbability|peers|clipped|reused|pairAccuracy|positive|finished|distinct)/.test(
      metric,
    )
      ? [100, 1]
      : metric.startsWith('bytes')
        ? [1e-6, 2]
        : /(hr10|ndcg10)Error/.test(metric)
          ? [1, 4]
          : /^(divergence|rate|overlap|sns|coverage|kept|anchors|breadth)|auc|mrr|ndcg|hits|hr10|recall|map100|gain|agreement|violat|exact5|unjudged|score|rate$|accuracy|inferred|majority|rouge|cosine|bestOf|cue|edited|withheld/i.test(
                metric,
              )
            ? [1, 3]
            : [1, 2];
  const centre = mean(values);
  const spread = Math.sqrt(total(values.map((value) => (value - centre) ** 2)) / (values.length - 1));
  return (values.length > 1 ? [centre, spread] : [centre]).map((value) => (scale * value).toFixed(digits)).join(' ± ');
}

const overRounds: Record<string, (values: number[]) => number> = {
  mean,
  first: ([value]) => value,
  last: (values) => values[values.length - 1],
  peak: (values) => Math.max(...values),
};

/** A metric's last value, or for `name.mean`, `name.first`, `name.last` and `name.peak` that of its values over the rounds. */
function figureOf({ metrics, history }: Result, metric: string): number | undefined {
  const [, name, how] = /^(.*)\.(mean|first|last|peak)$/.exec(metric) ?? [];
  if (!name) return metrics[metric];
  const values = history.flatMap((round) => round.metrics[name] ?? []);
  return values.length ? overRounds[how](values) : undefined;
}

/** Markdown, with a row for each arm. One metric gets a column for each cell, and several get rows for each cell. */
export function resultsTable({ cells, arms, metrics }: Experiment, results: readonly Result[]): string {
  const entry = (arm: string, cell: string, metric: string) =>
    meanAndSpread(
      metric,
      results.filter((each) => each.arm === arm && each.cell === cell).flatMap((each) => figureOf(each, metric) ?? []),
    );
  const names = Object.keys(arms);
  const settings = Object.keys(cells);
  const [header, ...rows] =
    metrics.length === 1 && settings.length > 1
      ? [['', ...settings], ...names.map((arm) => [arm, ...settings.map((cell) => entry(arm, cell, metrics[0]))])]
      : [
          ['', ...metrics],
          ...settings.flatMap((cell) =>
            names.map((arm) => [
              settings.length > 1 ? `${cell}: ${arm}` : arm,
              ...metrics.map((metric) => entry(arm, cell, metric)),
            ]),
          ),
        ];
  return [header, header.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}
