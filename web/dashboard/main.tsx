import type { JobView } from '../../federation/dashboard.js';
import { formatRoundOutOf } from '../../federation/schedule.js';
import { Notice } from '../components/notice.js';
import { mountPage, Page } from '../components/page.js';
import { ConnectionNotice } from './connection-notice.js';
import { type JobSelection, useOverview, useSelection } from './hooks.js';
import { JOB_HEADING_ID } from './job-heading.js';
import { JobPanels } from './job-panels.js';
import { describeJobState } from './job-state.js';
import { ActiveJobNotice, JobPicker, JobTable } from './jobs.js';
import { ServerSites } from './server-sites.js';

/** Moves the token from the address bar, where a screenshot would show it, to storage that lasts as long as the tab. */
function takeToken(): string {
  if (location.hash) sessionStorage.setItem('token', location.hash.slice(1));
  history.replaceState(null, '', location.pathname + location.search);
  return sessionStorage.getItem('token') ?? '';
}

function formatTitle(job: JobView | undefined, isStale: boolean): string {
  if (!job) return 'Dashboard';
  const state = describeJobState({ job, isStale });
  return `${state === 'running' ? formatRoundOutOf(job.round, job.rounds) : state} · ${job.name}`;
}

/** Only a relay has neither a job nor a queue. */
const NoJobs = ({ hasQueue }: { readonly hasQueue: boolean }) => (
  <section class="stack tight">
    <h1>{hasQueue ? 'No jobs yet' : 'Relay'}</h1>
    {hasQueue ? (
      <p class="muted">
        Queue one with <code>covey submit</code>, and it appears here.
      </p>
    ) : (
      <p class="muted">Its jobs are on the dashboard of the server that it joins.</p>
    )}
  </section>
);

function Dashboard({ token }: { readonly token: string }) {
  const [chosen, select] = useSelection();
  const { overview, connection, isLoading } = useOverview(token, chosen);
  const { report, compared, jobs = [] } = overview ?? {};
  const isStale = connection.state !== 'live';
  const shown = { job: report?.name, compare: compared?.name };
  const selection = isLoading && !isStale ? { ...chosen, job: chosen.job ?? shown.job } : shown;
  const unknownJob = [chosen.job, chosen.compare].find((name) => name && !jobs.some((job) => job.name === name));

  /** For a button that is far from the top of the page, or that goes away once it is pressed. */
  function selectAndShow(selected: JobSelection): void {
    select(selected);
    document.getElementById(JOB_HEADING_ID)?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  const choice = { jobs, selection, isStale, onSelect: selectAndShow };

  return (
    <Page title={formatTitle(report, isStale)} banner="Dashboard">
      <div role="status" class={connection.state === 'stopped' ? undefined : 'sticky'}>
        <ConnectionNotice connection={connection} />
      </div>
      {!overview && <h1 class="visually-hidden">Dashboard</h1>}
      {connection.state === 'connecting' && <p class="muted">Connecting to the server…</p>}
      {overview && unknownJob && <Notice tone="warn">This server has no job named "{unknownJob}".</Notice>}
      {jobs.length > 1 && <JobPicker {...choice} onSelect={select} />}
      <ActiveJobNotice {...choice} />
      {report ? (
        <JobPanels job={report} compared={compared} isStale={isStale} />
      ) : (
        overview && <NoJobs hasQueue={overview.hasQueue} />
      )}
      {jobs.length > 1 && <JobTable {...choice} />}
      {overview && <ServerSites overview={overview} isStale={isStale} />}
    </Page>
  );
}

addEventListener('hashchange', () => location.reload());
mountPage(<Dashboard token={takeToken()} />);
