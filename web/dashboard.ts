import { thinHistory } from '../federation/history.js';
import type { DashboardOverview, RunReport } from '../federation/report.js';
import { formatRoundOutOf } from '../federation/schedule.js';
import { sleep } from '../shared/async/abort.js';
import { byId, setChildren, showNotice } from './dom.js';
import { renderJobs } from './panels.js';
import { createRunView } from './run-view.js';

const REFRESH_MS = 1000;

// Move the token from the address bar, where a screenshot would show it, to storage that lasts as long as the tab.
if (location.hash) sessionStorage.setItem('token', location.hash.slice(1));
history.replaceState(null, '', location.pathname);
addEventListener('hashchange', () => location.reload());

const renderRun = createRunView(byId('run'));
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
  if (currentReport) {
    renderRun(currentReport);
    document.title = `${formatRoundOutOf(currentReport.round, currentReport.rounds)} ${currentReport.name} · Covey`;
  }
  showNotice(report ? undefined : 'No job is running. Queue one with "covey submit".');
  const hasOtherJobs = jobs.length > (report ? 1 : 0);
  setChildren(byId('jobs'), hasOtherJobs && renderJobs(jobs));
}

for (; ; await sleep(REFRESH_MS)) {
  const query = new URLSearchParams({
    run: currentReport?.runId ?? '',
    after: String(currentReport?.round ?? 0),
  });
  const headers = { authorization: `Bearer ${sessionStorage.getItem('token')}` };
  const response = await fetch(`overview?${query}`, { headers }).catch(() => undefined);
  if (response?.status === 401) {
    showNotice('This page needs the whole link that "covey dashboard" prints on the server.', 'bad');
    break;
  }
  const overview: DashboardOverview | undefined = response?.ok
    ? await response.json().catch(() => undefined)
    : undefined;
  if (overview) renderOverview(overview);
  else showNotice("The server does not answer. If its run has ended, the report is in the run's folder.", 'warn');
}
