import type { Job } from '../../federation/job.js';
import type { ClientStatus, RunReport, RunTotals } from '../../federation/report.js';
import { compareNames } from '../../shared/objects.js';
import type { Run } from '../run/run.js';
import type { RoundCheckpoint, RunMember } from '../storage/store-interfaces.js';
import { RoundLog } from './round-log.js';

const MAX_LISTED_CLIENTS = 200;
/** With more clients than this, a page draws no curve for each. */
const MAX_CHARTED_CLIENTS = 12;
/** An open round is shown in place of the last once it has taken this long. */
const SLOW_SECONDS = 2;

const STATES_BY_URGENCY: ClientStatus['state'][] = ['revoked', 'away', 'working', 'ready', 'took part', 'joined'];

export type RunState = Pick<RunReport, 'state' | 'note'>;

/** What a live run and a stored one both have. */
interface RunFacts {
  readonly runId: string;
  readonly name: string;
  readonly job: Job;
  readonly log: RoundLog;
  readonly last?: RoundCheckpoint;
  readonly totals?: RunTotals;
  readonly clients: readonly Omit<ClientStatus, 'metrics'>[];
}

export const getEndedClientState = (member: RunMember | undefined): ClientStatus['state'] =>
  member?.contributions ? 'took part' : 'joined';

export function assembleReport(facts: RunFacts, { state, note }: RunState): RunReport {
  const { runId, name, job, log, last, totals, clients } = facts;
  const { dp, secureAggregation } = job.privacy;
  const kept = state === 'finished' ? last?.kept?.summary : undefined;
  const getMetrics = (client: string) => (kept ? kept.clientMetrics[client] : log.clientMetrics.get(client)) ?? {};
  return {
    runId,
    name,
    method: job.method.name,
    round: log.lastRound,
    rounds: job.rounds,
    totals,
    state,
    note,
    secureAggregation: secureAggregation !== undefined,
    dp: dp && { delta: dp.delta, epsilon: dp.epsilon },
    history:
      clients.length > MAX_CHARTED_CLIENTS ? log.rounds.map((round) => ({ ...round, clientMetrics: {} })) : log.rounds,
    kept: kept && { round: kept.round, metrics: kept.metrics },
    tables: (kept ?? log).tables,
    timeline: last?.timeline,
    clients: clients
      .toSorted((a, b) => STATES_BY_URGENCY.indexOf(a.state) - STATES_BY_URGENCY.indexOf(b.state))
      .slice(0, MAX_LISTED_CLIENTS)
      .sort((a, b) => compareNames(a.name, b.name))
      .map((client) => ({ ...client, metrics: getMetrics(client.name) })),
    population: clients.length,
  };
}

const roundLogs = new WeakMap<Run, RoundLog>();

/** Builds what the dashboard and report.html show of a run that the server has open. */
export async function buildReport(run: Run, runState: RunState): Promise<RunReport> {
  const log = roundLogs.get(run) ?? new RoundLog();
  roundLogs.set(run, log);
  await log.catchUp(run.folder.store);

  const { name, job, roster, receiver, timeline, last, totals } = run;
  const isRunning = runState.state === 'running';
  const getClientState = (client: string): ClientStatus['state'] => {
    if (roster.evicted.has(client)) return 'revoked';
    if (!isRunning) return getEndedClientState(roster.members.get(client));
    if (!roster.getSession(client)) return 'away';
    return receiver.getAssignment(client) ? 'working' : 'ready';
  };
  const progress = new Map(run.progress.list().map(({ client, step, steps }) => [client, step / steps]));
  const clients = [...new Set([...roster.members.keys(), ...roster.present])].map((client) => ({
    name: client,
    state: getClientState(client),
    progress: progress.get(client),
  }));
  const openTimeline = timeline.snapshot;
  const showsOpenRound = openTimeline && (!isRunning || !last || openTimeline.seconds > SLOW_SECONDS);
  return {
    ...assembleReport({ runId: run.record.id, name, job, log, last, totals, clients }, runState),
    ...(showsOpenRound && { timeline: openTimeline }),
    refusals: timeline.refusals,
    present: isRunning ? roster.present.length : undefined,
  };
}
