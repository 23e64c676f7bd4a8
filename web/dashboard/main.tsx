import { thinHistory } from '../../federation/history.js';
import type { DashboardOverview, RunReport } from '../../federation/report.js';
import { formatRoundOutOf } from '../../federation/schedule.js';
import { sleep } from '../../shared/async/abort.js';
import { Card } from '../components/card.js';
import { Notice, type Tone } from '../components/notice.js';
import { mountPage, Page } from '../components/page.js';
import { StatusPill } from '../components/status-pill.js';
import { nameColumn, Table } from '../components/table.js';
import { RunView } from '../run/run-view.js';

const REFRESH_MS = 1000;

// Move the token from the address bar, where a screenshot would show it, to storage that lasts as long as the tab.
if (location.hash) sessionStorage.setItem('token', location.hash.slice(1));
history.replaceState(null, '', location.pathname);
addEventListener('hashchange', () => location.reload());

let currentJobs: DashboardOverview['jobs'] = [];
let currentReport: RunReport | undefined;

function renderOverview({ report, jobs }: DashboardOverview): void {
  if (report)
    currentReport = {
      ...report,
      tables: report.tables ?? (report.runId === currentReport?.runId ? currentReport.tables : undefined),
      history: thinHistory([
        ...(report.runId === currentReport?.runId ? currentReport.history : []),
        ...report.history,
      ]),
    };
  else if (currentReport) {
    // The run has ended since the last poll. Its report.html has the rounds that this page missed.
    const jobStatus = jobs.find(({ name }) => name === currentReport?.name);
    currentReport = { ...currentReport, state: jobStatus?.state ?? currentReport.state, note: jobStatus?.note };
  }
  currentJobs = jobs;
  show(report ? undefined : 'No job is running. Queue one with "covey submit".');
}

function show(notice?: string, tone?: Tone): void {
  const title = currentReport && `${formatRoundOutOf(currentReport.round, currentReport.rounds)} ${currentReport.name}`;
  mountPage(
    <Page title={title ?? 'Dashboard'} banner="Dashboard">
      <div role="status">{notice && <Notice tone={tone}>{notice}</Notice>}</div>
      {currentReport && <RunView report={currentReport} />}
      <Card title="Jobs">
        <Table
          label="Jobs"
          columns={[nameColumn('job'), 'state', 'method', 'rounds', 'note']}
          rows={currentJobs
            .toReversed()
            .map(({ name, state, method, round, rounds, note }) => [
              name,
              <StatusPill state={state} />,
              method,
              formatRoundOutOf(round, rounds, ' of '),
              note,
            ])}
        />
      </Card>
    </Page>,
  );
}

for (; ; await sleep(REFRESH_MS)) {
  const query = new URLSearchParams({
    run: currentReport?.runId ?? '',
    after: String(currentReport?.round ?? 0),
  });
  const headers = { authorization: `Bearer ${sessionStorage.getItem('token')}` };
  const response = await fetch(`overview?${query}`, { headers }).catch(() => undefined);
  if (response?.status === 401) {
    show('This page needs the whole link that "covey dashboard" prints on the server.', 'bad');
    break;
  }
  const overview: DashboardOverview | undefined = response?.ok
    ? await response.json().catch(() => undefined)
    : undefined;
  if (overview) renderOverview(overview);
  else show("The server does not answer. If its run has ended, the report is in the run's folder.", 'warn');
}
