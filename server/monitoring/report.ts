import type { ClientStatus, RunReport } from '../../federation/report.js';
import { compareNames } from '../../shared/objects.js';
import type { Run } from '../run/run.js';

/** A page lists no more clients than this, and draws a curve for each only if they are as few as the second. */
const MAX_LISTED_CLIENTS = 200;
const MAX_CHARTED_CLIENTS = 12;
/** An open round is shown in place of the last once it has taken this long. */
const SLOW_SECONDS = 2;

const STATES_BY_URGENCY: ClientStatus['state'][] = ['revoked', 'away', 'working', 'ready', 'took part'];

/** How a run stands, with its rounds after `after`. */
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
  const clients = [...new Set([...roster.members.keys(), ...roster.present])].map((name) => ({
    name,
    state: getClientState(name),
    metrics: last?.clientMetrics[name] ?? {},
  }));
  const openTimeline = timeline.snapshot;
  const history = await run.folder.store.history(after);
  return {
    runId: run.record.id,
    name: run.name,
    method: method.name,
    rounds,
    state,
    note,
    secureAggregation: privacy.secureAggregation !== undefined,
    dp: privacy.dp && { delta: privacy.dp.delta, epsilon: privacy.dp.epsilon },
    history: clients.length > MAX_CHARTED_CLIENTS ? history.map((round) => ({ ...round, clientMetrics: {} })) : history,
    refusals: timeline.refusals,
    timeline:
      openTimeline && (!isRunning || !last || openTimeline.seconds > SLOW_SECONDS) ? openTimeline : last?.timeline,
    clients: clients
      .sort((a, b) => STATES_BY_URGENCY.indexOf(a.state) - STATES_BY_URGENCY.indexOf(b.state))
      .slice(0, MAX_LISTED_CLIENTS)
      .sort((a, b) => compareNames(a.name, b.name)),
    population: clients.length,
    present: isRunning ? roster.present.length : undefined,
  };
}
