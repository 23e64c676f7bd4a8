import type { DashboardOverview } from '../../federation/dashboard.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { StatusPill } from '../components/status-pill.js';
import { nameColumn, Table } from '../components/table.js';

/** The sites that the server has enrolled or invited, whether or not a job runs. */
export function ServerSites({
  overview,
  isStale,
}: {
  readonly overview: DashboardOverview;
  readonly isStale: boolean;
}) {
  const { sites, siteCount, unnamedWaitingCount, jobs, isLast } = overview;
  if (isLast || (siteCount + unnamedWaitingCount === 0 && jobs.length > 0)) return null;
  const hasGroups = sites.some(({ group }) => group);
  return (
    <Card title="Sites of this server" aside={siteCount > sites.length && `the first ${sites.length} of ${siteCount}`}>
      {sites.length > 0 && (
        <Table
          label="Sites of this server"
          columns={[nameColumn('Site'), 'State', ...(hasGroups ? [nameColumn('Group')] : [])]}
          rowKeys={sites.map(({ name }) => name)}
          rows={sites.map(({ name, state, group }) => [
            name,
            <StatusPill state={isStale ? 'unknown' : state} />,
            ...(hasGroups ? [group] : []),
          ])}
        />
      )}
      {unnamedWaitingCount > 0 && (
        <p>Waiting for a job, with no invitation: {pluralize(unnamedWaitingCount, 'site')}.</p>
      )}
      {siteCount + unnamedWaitingCount === 0 && (
        <p class="muted">
          No site has joined yet. Invite one with <code>covey invite</code>.
        </p>
      )}
    </Card>
  );
}
