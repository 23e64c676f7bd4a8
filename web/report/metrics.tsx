import type { Metrics } from '../../federation/contract.js';
import type { FinalReport } from '../../federation/final-report.js';
import { findInterval, formatScore, isUncertaintyMetric, labelMetric } from '../../federation/metrics/descriptions.js';
import { collectLatestMetrics, findHeadline } from '../../federation/metrics/headline.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';
import { formatInterval } from '../run/run-figures.js';
import { labelRuns } from './comparison.js';

function Score({ metrics, name }: { readonly metrics: Metrics; readonly name: string }) {
  const interval = name in metrics && findInterval(metrics, name);
  return (
    <>
      {formatScore(name, metrics[name])}
      {interval && <div class="muted small">{formatInterval(name, interval)}</div>}
    </>
  );
}

/** Every metric that the run ended with, beside the baseline's. */
export function AllMetrics({ report }: { readonly report: FinalReport }) {
  const { baseline } = report;
  const labels = baseline && labelRuns(report, baseline);
  const runs = [
    { label: labels?.run ?? 'Value', metrics: collectLatestMetrics(report) },
    ...(baseline && labels ? [{ label: labels.baseline, metrics: collectLatestMetrics(baseline) }] : []),
  ];
  const names = [...new Set(runs.flatMap(({ metrics }) => Object.keys(metrics)))];
  if (names.length === 0) return null;
  const headline = findHeadline(report)?.name;
  const repeatsAnother = (name: string) =>
    name.endsWith('Mean') &&
    runs.every(({ metrics }) => !(name in metrics) || metrics[name] === metrics[name.replace(/Mean$/, '')]);
  const shown = names
    .filter((name) => !isUncertaintyMetric(name, names) && !repeatsAnother(name))
    .sort((a, b) => Number(b === headline) - Number(a === headline));
  const withOnlyMeans = runs.filter(({ metrics }) => 'lossMean' in metrics && !('testRows' in metrics));
  const notes = [
    names.some((name) => isUncertaintyMetric(name, names)) && 'Below a score is its 95% confidence interval.',
    ...withOnlyMeans.map(({ label }) => `The scores${baseline ? ` of ${label}` : ''} are means over sites.`),
  ].filter(Boolean);
  const csvRows = [
    ['metric', ...runs.map(({ label }) => label)],
    ...names.map((name) => [name, ...runs.map(({ metrics }) => String(metrics[name] ?? ''))]),
  ];
  return (
    <Card title="All metrics" aside={<CsvButton fileName="metrics.csv" rows={csvRows} />}>
      <Table
        label="All metrics"
        columns={[nameColumn('Metric'), ...runs.map(({ label }) => numberColumn(label))]}
        rows={shown.map((name) => [
          labelMetric(name),
          ...runs.map(({ metrics }) => <Score metrics={metrics} name={name} />),
        ])}
      />
      {notes.length > 0 && <p class="muted small">{notes.join(' ')}</p>}
    </Card>
  );
}
