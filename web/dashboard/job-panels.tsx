import { useMemo } from 'preact/hooks';
import type { JobView } from '../../federation/dashboard.js';
import { Card } from '../components/card.js';
import { Chart } from '../components/chart.js';
import { nameColumn, Table } from '../components/table.js';
import { buildCurves, type Curve } from '../run/curves.js';
import { Refusals } from '../run/refusals.js';
import { RunFigures } from '../run/run-figures.js';
import { ScoreTables } from '../run/score-tables.js';
import { Timeline } from '../run/timeline.js';
import { Warnings } from '../run/warnings.js';
import { Comparison } from './comparison.js';
import { JobHeading } from './job-heading.js';
import { JobSites } from './job-sites.js';
import { OpenRound } from './open-round.js';

const Curves = ({ curves }: { readonly curves: readonly Curve[] }) => (
  <div class="columns">
    {curves.map((curve) => (
      <Card key={curve.title} title={curve.title}>
        <Chart chart={curve} />
      </Card>
    ))}
  </div>
);

const Settings = ({ job }: { readonly job: JobView }) => (
  <details class="card settings">
    <summary>Settings</summary>
    <Table label="Settings" columns={['Setting', 'Value'].map(nameColumn)} rows={Object.entries(job.settings)} />
  </details>
);

interface JobPanelsProps {
  readonly job: JobView;
  readonly compared?: JobView;
  readonly isStale: boolean;
}

export function JobPanels({ job, compared, isStale }: JobPanelsProps) {
  const curves = useMemo(
    () => buildCurves(job, compared && { label: compared.name, history: compared.history }),
    [job.runId, job.round, job.state, compared?.runId, compared?.round],
  );
  return (
    <>
      <JobHeading job={job} isStale={isStale} />
      {job.state === 'running' && !isStale && <OpenRound job={job} />}
      {job.round > 0 && <RunFigures report={isStale ? { ...job, present: undefined } : job} />}
      <Warnings warnings={job.warnings} />
      {compared && <Comparison job={job} other={compared} />}
      <Curves curves={curves.filter(({ topic }) => topic !== 'cost')} />
      <JobSites job={job} isStale={isStale} />
      {job.timeline && job.timeline.lanes.length > 0 && <Timeline timeline={job.timeline} />}
      <Refusals report={job} />
      <ScoreTables report={job} />
      <Curves curves={curves.filter(({ topic }) => topic === 'cost')} />
      <Settings job={job} />
    </>
  );
}
