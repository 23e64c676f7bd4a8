import { mean, total } from '../../shared/records.js';
import type { Experiment } from './plan.js';
import type { Result } from './run.js';

/** The mean, and the sample standard deviation. Shares are in percent, and bytes in megabytes. */
function meanAndSpread(metric: string, values: number[]): string {
  if (values.length === 0) return '';
  const [scale, digits] = /^(accuracy|passAt1|serverPassAt1|tokenProbability|peers|clipped|reused)/.test(metric)
    ? [100, 1]
    : metric.startsWith('bytes')
      ? [1e-6, 2]
      : metric.startsWith('divergence')
        ? [1, 3]
        : [1, 2];
  const centre = mean(values);
  const spread = Math.sqrt(total(values.map((value) => (value - centre) ** 2)) / (values.length - 1));
  return (values.length > 1 ? [centre, spread] : [centre]).map((value) => (scale * value).toFixed(digits)).join(' ± ');
}

/** A metric's last value, or for `name.mean` its mean over the rounds. */
function figureOf({ metrics, history }: Result, metric: string): number | undefined {
  const [, averaged] = /^(.*)\.mean$/.exec(metric) ?? [];
  if (!averaged) return metrics[metric];
  const values = history.flatMap((round) => round.metrics[averaged] ?? []);
  return values.length ? mean(values) : undefined;
}

/** Markdown, with a row for each arm. One metric gets a column for each cell, and several get rows for each cell. */
export function resultsTable({ cells, arms, metrics }: Experiment, results: readonly Result[]): string {
  const entry = (arm: string, cell: string, metric: string) =>
    meanAndSpread(
      metric,
      results.filter((each) => each.arm === arm && each.cell === cell).flatMap((each) => figureOf(each, metric) ?? []),
    );
  const [names, settings] = [Object.keys(arms), Object.keys(cells)];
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
