import type { Metrics } from '../../federation/contract.js';
import type { FinalReport } from '../../federation/final-report.js';
import { findInterval, formatScore, isUncertaintyMetric, labelMetric } from '../../federation/metrics/descriptions.js';
import { collectLatestMetrics, findHeadline, isMeanOverSites } from '../../federation/metrics/headline.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { formatInterval } from '../run/run-figures.js';
import { labelRuns } from './comparison.js';
import { type Fact, FactList } from './fact-list.js';

interface LabelledMetrics {
  readonly label: string;
  readonly metrics: Metrics;
}

/** The run's score with its interval, and below it the baseline's. */
function Scores({ name, own, other }: { name: string; own: Metrics; other?: LabelledMetrics }) {
  const interval = name in own && findInterval(own, name);
  return (
    <>
      {formatScore(name, own[name])}
      {interval && <span class="muted small"> ({formatInterval(name, interval)})</span>}
      {other && name in other.metrics && (
        <div class="muted small">
          {other.label}: {formatScore(name, other.metrics[name])}
        </div>
      )}
    </>
  );
}

/** Every metric that the run ended with, beside the baseline's. */
export function AllMetrics({ report }: { readonly report: FinalReport }) {
  const { baseline } = report;
  const labels = baseline && labelRuns(report, baseline);
  const own = { label: labels?.run ?? report.method, metrics: collectLatestMetrics(report) };
  const other = baseline && labels && { label: labels.baseline, metrics: collectLatestMetrics(baseline) };
  const runs = other ? [own, other] : [own];
  const names = [...new Set(runs.flatMap(({ metrics }) => Object.keys(metrics)))];
  if (names.length === 0) return null;

  const headline = findHeadline(report)?.name;
  const repeatsAnother = (name: string) =>
    name.endsWith('Mean') &&
    runs.every(({ metrics }) => !(name in metrics) || metrics[name] === metrics[name.replace(/Mean$/, '')]);
  const facts = names
    .filter((name) => !isUncertaintyMetric(name, names) && !repeatsAnother(name))
    .sort((a, b) => Number(b === headline) - Number(a === headline))
    .map((name): Fact => [labelMetric(name), <Scores name={name} own={own.metrics} other={other} />]);
  const notes = [
    names.some((name) => findInterval(own.metrics, name)) && 'In brackets are 95% confidence intervals.',
    ...runs.map(
      ({ label, metrics }) => isMeanOverSites(metrics, 'loss') && `The scores of ${label} are means over sites.`,
    ),
  ];
  const csvRows = [
    ['metric', ...runs.map(({ label }) => label)],
    ...names.map((name) => [name, ...runs.map(({ metrics }) => String(metrics[name] ?? ''))]),
  ];
  return (
    <Card title="All metrics" aside={<CsvButton fileName="metrics.csv" rows={csvRows} />}>
      <FactList facts={facts} />
      <p class="muted small">{notes.filter(Boolean).join(' ')}</p>
    </Card>
  );
}
