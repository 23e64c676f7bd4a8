import type { JobView, MissingSite, ServerSite, WaitView } from '../../federation/dashboard.js';
import { sumTotals } from '../../federation/history.js';
import { type Job, jobSchema } from '../../federation/job.js';
import { compareNames } from '../../shared/objects.js';
import { listPreferredMetrics } from '../monitoring/preferred-metrics.js';
import { RoundLog } from '../monitoring/round-log.js';
import { assembleReport, buildReport, getEndedClientState, type RunState } from '../monitoring/run-report.js';
import { listSettings } from '../report/settings.js';
import type { Run } from '../run/run.js';
import type { JobRecord, RunStore } from '../storage/store-interfaces.js';

const MAX_MISSING = 24;

const describeJob = (job: Job) => ({ settings: listSettings(job), preferredMetrics: listPreferredMetrics(job) });

function buildWaitView(run: Run, sites: readonly ServerSite[]): WaitView | undefined {
  const wait = run.waitStatus.details;
  if (!wait) return undefined;
  const { roster, timeline, declinedSites } = run;
  const { round, needed, task } = wait;
  const stragglers = timeline.snapshot?.lanes.filter(({ straggler }) => straggler).map(({ client }) => client) ?? [];
  const getState = (client: string): MissingSite['state'] => {
    if (roster.evicted.has(client)) return 'revoked';
    if (!roster.getSession(client)) return 'away';
    return stragglers.includes(client) ? 'straggler' : 'working';
  };
  const members = wait.missing.toSorted(compareNames).map((name) => ({ name, state: getState(name) }));
  // A run knows only the sites that have joined it. Any other site of the server could let its round open too.
  const outsiders = sites.flatMap(({ name, state }) =>
    (state === 'not connected' || state === 'invited') && !roster.members.has(name) ? [{ name, state }] : [],
  );
  const missing = task || needed === 0 ? members : [...members, ...outsiders];
  return {
    round,
    needed,
    task,
    missing: missing
      .sort((a, b) => Number(a.state === 'working') - Number(b.state === 'working'))
      .slice(0, MAX_MISSING),
    missingCount: missing.length,
    next: `${wait.next} ${declinedSites.describe()}`.trimEnd(),
  };
}

/** The view of the run that the server has open, which may have ended. */
export async function buildLiveView(run: Run, runState: RunState, sites: readonly ServerSite[]): Promise<JobView> {
  return {
    ...(await buildReport(run, runState)),
    ...describeJob(run.job),
    warnings: run.warnings.snapshot,
    wait: runState.state === 'running' ? buildWaitView(run, sites) : undefined,
  };
}

/** The view of a queue's job that is not open. It has no `store` if it has never started. */
export async function buildStoredView(record: JobRecord, store?: RunStore): Promise<JobView> {
  const last = await store?.checkpoint();
  const stored = await store?.run();
  // A job that was submitted again may differ from the one that its rounds belong to.
  const job = { ...jobSchema.parse(last ? stored?.job : record.job), rounds: jobSchema.parse(record.job).rounds };
  const log = new RoundLog();
  if (store) await log.catchUp(store);
  const members = (await store?.members()) ?? [];
  const clients = members.map((member) => ({ name: member.id, state: getEndedClientState(member) }));
  const totals = last?.totals ?? sumTotals((await store?.history()) ?? []);
  return {
    ...assembleReport({ runId: stored?.id ?? '', name: record.name, job, log, last, totals, clients }, record),
    ...describeJob(job),
    refusals: stored?.failedRound?.refusals,
    warnings: stored?.failedRound?.warnings ?? last?.warnings ?? { listed: [], droppedCount: 0 },
  };
}
