import type { Overview, Report } from '../shared/report.js';
import { pause } from '../shared/turns.js';
import { byId, element, fill } from './dom.js';
import { jobs } from './panels.js';
import { runView } from './run-view.js';

const REFRESH_MS = 1000;

// The token leaves the address bar, where a screenshot would catch it, and lasts as long as the tab.
if (location.hash) sessionStorage.setItem('token', location.hash.slice(1));
history.replaceState(null, '', location.pathname);
addEventListener('hashchange', () => location.reload());

const draw = runView(byId('run'));
const say = (text?: string, tone = '') => fill(byId('notice'), text && element('p', `note ${tone}`, text));
let shown: Report | undefined;

function show({ report, jobs: lines }: Overview): void {
  if (report)
    shown = { ...report, history: [...(report.runId === shown?.runId ? shown.history : []), ...report.history] };
  else if (shown) {
    // The run has closed since the last look. Its report.html has the rounds that this page missed.
    const line = lines.find(({ name }) => name === shown?.name);
    shown = { ...shown, state: line?.state ?? shown.state, note: line?.note };
  }
  if (shown) {
    draw(shown);
    document.title = `${shown.history.length}/${shown.rounds} ${shown.name} · Covey`;
  }
  say(report ? undefined : 'No job is running. Queue one with "covey submit".');
  fill(byId('jobs'), lines.length > Number(Boolean(report)) && jobs(lines));
}

for (; ; await pause(REFRESH_MS)) {
  const query = new URLSearchParams({ run: shown?.runId ?? '', after: String(shown?.history.length ?? 0) });
  const headers = { authorization: `Bearer ${sessionStorage.getItem('token')}` };
  const response = await fetch(`overview?${query}`, { headers }).catch(() => undefined);
  if (response?.status === 401) {
    say('This page needs the whole link that "covey dashboard" prints on the server.', 'bad');
    break;
  }
  const overview: Overview | undefined = response?.ok ? await response.json().catch(() => undefined) : undefined;
  if (overview) show(overview);
  else say("The server does not answer. If its run has ended, the report is in the run's folder.", 'warn');
}
