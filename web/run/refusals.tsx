import type { RunReport } from '../../federation/report.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, Table } from '../components/table.js';

const MAX_ROWS = 50;

export function Refusals({ report }: { readonly report: Pick<RunReport, 'round' | 'history' | 'refusals'> }) {
  const rows = [...report.history, { round: report.round + 1, refusals: report.refusals }]
    .flatMap(({ round, refusals = [] }) =>
      refusals.map(({ client, task, reason }) => [String(round), client, task, reason]),
    )
    .reverse();
  if (rows.length === 0) return null;
  return (
    <Card
      title="Refused replies"
      aside={<CsvButton fileName="refusals.csv" rows={[['round', 'client', 'task', 'why'], ...rows]} />}
    >
      <Table
        label="Refused replies"
        columns={['Round', nameColumn('Site'), 'Task', nameColumn('Why')]}
        rows={rows.slice(0, MAX_ROWS)}
      />
    </Card>
  );
}
