import { formatScore, labelMetric } from '../../federation/metrics/descriptions.js';
import type { ClientStatus, RunReport } from '../../federation/report.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { StatusPill } from '../components/status-pill.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';

function SiteState({ site: { state, progress } }: { readonly site: ClientStatus }) {
  if (state !== 'working' || progress === undefined) return <StatusPill state={state} />;
  return <StatusPill state={`working, ${Math.floor(100 * progress)}%`} tone="busy" />;
}

/** The sites of one job, each with the latest value of every metric that it has reported. */
export function JobSites({ job, isStale }: { readonly job: RunReport; readonly isStale: boolean }) {
  const { clients, population, state } = job;
  if (population === 0) return null;
  const metricNames = [...new Set(clients.flatMap(({ metrics }) => Object.keys(metrics)))];
  const csvRows = clients.map((site) => [
    site.name,
    site.state,
    ...metricNames.map((name) => String(site.metrics[name] ?? '')),
  ]);
  return (
    <Card
      title={
        population > clients.length ? `${clients.length} of ${pluralize(population, 'site')}` : 'Sites in this job'
      }
      aside={<CsvButton fileName="clients.csv" rows={[['client', 'state', ...metricNames], ...csvRows]} />}
    >
      <Table
        label="Sites in this job"
        columns={[nameColumn('Site'), 'State', ...metricNames.map((name) => numberColumn(labelMetric(name)))]}
        rowKeys={clients.map(({ name }) => name)}
        rows={clients.map((site) => [
          site.name,
          isStale && state === 'running' ? <StatusPill state="unknown" /> : <SiteState site={site} />,
          ...metricNames.map((name) => formatScore(name, site.metrics[name])),
        ])}
      />
    </Card>
  );
}
