import { byName } from '../../shared/records.js';
import type { ClientState, Report } from '../../shared/report.js';
import type { Run } from '../run.js';

/** A page lists no more clients than this, and draws a curve for each only if they are as few as the second. */
const [MAX_LISTED, MAX_DRAWN] = [200, 12];
/** An open round is shown in place of the last once it has taken this long. */
const SLOW_SECONDS = 2;

const URGENCY: ClientState['state'][] = ['revoked', 'away', 'working', 'ready', 'took part'];

/** How a run stands, with its rounds after `after`. */
export async function reportOf(
  run: Run,
  { state, note }: { state: string; note?: string },
  after = 0,
): Promise<Report> {
  const { roster, inbox, last, options } = run;
  const { method, rounds, privacy } = options.checked.job;
  const live = state === 'running';
  const stateOf = (name: string): ClientState['state'] => {
    if (roster.barred.has(name)) return 'revoked';
    if (!live) return 'took part';
    if (!roster.sessionOf(name)) return 'away';
    return inbox.assignmentOf(name) ? 'working' : 'ready';
  };
  const clients = [...new Set([...roster.members.keys(), ...roster.present])].map((name) => ({
    name,
    state: stateOf(name),
    metrics: last?.clientMetrics[name] ?? {},
  }));
  const open = inbox.timeline.now;
  const history = await options.folder.store.history(after);
  return {
    runId: options.record.id,
    name: run.name,
    method: method.name,
    rounds,
    state,
    note,
    secureAggregation: privacy.secureAggregation !== undefined,
    dp: privacy.dp && { delta: privacy.dp.delta, epsilon: privacy.dp.epsilon },
    history: clients.length > MAX_DRAWN ? history.map((round) => ({ ...round, clientMetrics: {} })) : history,
    refusals: inbox.timeline.refusals,
    timeline: open && (!live || !last || open.seconds > SLOW_SECONDS) ? open : last?.timeline,
    clients: clients
      .sort((a, b) => URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state))
      .slice(0, MAX_LISTED)
      .sort((a, b) => byName(a.name, b.name)),
    population: clients.length,
    present: live ? roster.present.length : undefined,
  };
}
