import type { RunReport } from '../../federation/report.js';
import { formatMetric, pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { StatusPill } from '../components/status-pill.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';

export function Clients({ report: { clients, population } }: { readonly report: RunReport }) {
  const metricNames = [...new Set(clients.flatMap(({ metrics }) => Object.keys(metrics)))];
  const csvRows = clients.map(({ name, state, metrics }) => [
    name,
    state,
    ...metricNames.map((metric) => String(metrics[metric] ?? '')),
  ]);
  return (
    <Card
      title={population > clients.length ? `${clients.length} of ${pluralize(population, 'client')}` : 'Clients'}
      aside={<CsvButton fileName="clients.csv" rows={[['client', 'state', ...metricNames], ...csvRows]} />}
    >
      {clients.length ? (
        <Table
          label="Clients"
          columns={[nameColumn('client'), 'state', ...metricNames.map(numberColumn)]}
          rows={clients.map(({ name, state, metrics }) => [
            name,
            <StatusPill state={state} />,
            ...metricNames.map((metric) => formatMetric(metric, metrics[metric])),
          ])}
        />
      ) : (
        <p class="muted">Nobody has joined yet.</p>
      )}
    </Card>
  );
}
