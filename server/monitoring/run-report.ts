import { thinHistory } from '../../federation/history.js';
import type { ClientStatus, RunReport } from '../../federation/report.js';
import { compareNames } from '../../shared/objects.js';
import type { Run } from '../run/run.js';

const MAX_LISTED_CLIENTS = 200;
/** With more clients than this, a page draws no curve for each. */
const MAX_CHARTED_CLIENTS = 12;
/** An open round is shown in place of the last once it has taken this long. */
const SLOW_SECONDS = 2;

const STATES_BY_URGENCY: ClientStatus['state'][] = ['revoked', 'away', 'working', 'ready', 'took part'];

/** Builds what the dashboard and report.html show of a run. Its history has only the rounds after `after`. */
export async function buildReport(
  run: Run,
  { state, note }: { state: string; note?: string },
  after = 0,
): Promise<RunReport> {
  const { roster, receiver, timeline, last } = run;
  const { method, rounds, privacy } = run.job;
  const isRunning = state === 'running';
  const getClientState = (name: string): ClientStatus['state'] => {
    if (roster.evicted.has(name)) return 'revoked';
    if (!isRunning) return 'took part';
    if (!roster.getSession(name)) return 'away';
    return receiver.getAssignment(name) ? 'working' : 'ready';
  };
  const kept = state === 'finished' ? last?.kept?.summary : undefined;
  const clients = [...new Set([...roster.members.keys(), ...roster.present])].map((name) => ({
    name,
    state: getClientState(name),
    metrics: (kept ?? last)?.clientMetrics[name] ?? {},
  }));
  const openTimeline = timeline.snapshot;
  const showsOpenRound = openTimeline && (!isRunning || !last || openTimeline.seconds > SLOW_SECONDS);
  const storedRounds = await run.folder.store.history(after);
  const history = thinHistory(storedRounds).map(({ tables: _, ...round }) => round);
  return {
    runId: run.record.id,
    name: run.name,
    method: method.name,
    round: history.at(-1)?.round ?? Math.min(after, last?.round ?? 0),
    rounds,
    totals: run.totals,
    state,
    note,
    secureAggregation: privacy.secureAggregation !== undefined,
    dp: privacy.dp && { delta: privacy.dp.delta, epsilon: privacy.dp.epsilon },
    history: clients.length > MAX_CHARTED_CLIENTS ? history.map((round) => ({ ...round, clientMetrics: {} })) : history,
    kept: kept && { round: kept.round, metrics: kept.metrics },
    tables: (kept ?? storedRounds.findLast(({ tables }) => tables))?.tables,
    refusals: timeline.refusals,
    timeline: showsOpenRound ? openTimeline : last?.timeline,
    clients: clients
      .sort((a, b) => STATES_BY_URGENCY.indexOf(a.state) - STATES_BY_URGENCY.indexOf(b.state))
      .slice(0, MAX_LISTED_CLIENTS)
      .sort((a, b) => compareNames(a.name, b.name)),
    population: clients.length,
    present: isRunning ? roster.present.length : undefined,
  };
}
