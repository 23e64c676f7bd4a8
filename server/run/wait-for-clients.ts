import { resolveCohortRules } from '../../federation/job.js';
import { formatDuration, formatNameList, pluralize } from '../../shared/format.js';
import { DEFAULT_DEADLINE_SECONDS, type Run } from './run.js';
import type { RoundWait } from './wait-status.js';

/** While more clients than this are missing, the count is reported at most once a heartbeat. */
const MAX_MISSING_TO_REPORT = 20;

/** What a round needs before its cohort can be drawn. */
export interface OpeningRule {
  readonly round: number;
  /** The fewest candidates to draw from. */
  readonly minimum: number;
  /** The clients that are here and may be drawn. */
  listCandidates(): readonly string[];
  /** Whether an absent member gets the grace period to come back in. */
  deservesGrace(client: string): boolean;
  /** A sentence for each reason why clients that are here are not candidates. */
  describeExclusions(): readonly string[];
}

/** `total` is how many clients the round cannot do without. */
type Shortage = Pick<RoundWait, 'needed' | 'next'> & { readonly total: number; listMissing(): readonly string[] };

function findShortage(
  run: Run,
  { minimum, listCandidates, deservesGrace, describeExclusions }: OpeningRule,
): Shortage | undefined {
  const { roster, graceMs } = run;
  const { count } = resolveCohortRules(run.job);
  const belowCount = count - roster.presentCount;
  const listAbsent = () => roster.absent;
  if (belowCount > 0 && (run.settings.simulation || roster.members.size === 0))
    return { needed: belowCount, total: count, listMissing: listAbsent, next: `It opens when ${count} are here.` };

  const belowMinimum = minimum - listCandidates().length;
  if (belowMinimum > 0) {
    const next = [`It opens when ${minimum} can be drawn.`, ...describeExclusions()].join(' ');
    return { needed: belowMinimum, total: minimum, listMissing: listAbsent, next };
  }
  if (belowCount <= 0) return undefined;

  const isAwaited = (client: string) =>
    (roster.getAbsenceMs(client) ?? Infinity) < graceMs && !roster.evicted.has(client) && deservesGrace(client);
  const awaited = [...roster.members.keys()].filter(isAwaited);
  if (awaited.length === 0) return undefined;
  const next = `It opens without them once they have been away for ${formatDuration(graceMs / 1000)}.`;
  return { needed: Math.min(belowCount, awaited.length), total: minimum, listMissing: () => awaited, next };
}

/**
 * Resolves when the round may open. A run's first round, and every simulated one, waits for all the job's clients. Any
 * other waits for its minimum, and during the grace period for those who deserve it.
 */
export async function waitForClients(run: Run, rule: OpeningRule): Promise<void> {
  const { roster, clock, signal, waitStatus, graceMs } = run;
  const { simulation, heartbeatMs } = run.settings;
  let lastReport = { needed: 0, atMs: -Infinity };
  while (true) {
    signal.throwIfAborted();
    const shortage = findShortage(run, rule);
    if (!shortage) return;
    const { needed, total, listMissing, next } = shortage;
    run.failIfTooManyDeclined(total);
    const describe = () => ({ round: rule.round, needed, missing: listMissing(), next });
    const areWorkersStarting = simulation && clock.nowMs() - run.openedAtMs < graceMs;
    const isThrottled = needed > MAX_MISSING_TO_REPORT && clock.nowMs() - lastReport.atMs < heartbeatMs;
    if (needed !== lastReport.needed && !areWorkersStarting && !isThrottled) {
      run.emit({ event: 'waiting', ...describe() });
      lastReport = { needed, atMs: clock.nowMs() };
    }
    await waitStatus.during(roster.waitForChange(signal, graceMs || Infinity), describe);
  }
}

/** Resolves when `schedule.intervalSeconds` have passed since the last round opened. */
export async function waitForInterval(run: Run, round: number): Promise<void> {
  const { roster, clock, signal, waitStatus } = run;
  const { intervalSeconds = 0 } = run.schedule;
  const opensAtMs = (run.lastOpenedAtMs ?? -Infinity) + 1000 * intervalSeconds;
  const describe = () => {
    // In whole minutes, so that the status does not change at every look.
    const minutes = pluralize(Math.ceil((opensAtMs - clock.nowMs()) / 60_000), 'minute');
    const next = `Rounds are at least ${formatDuration(intervalSeconds)} apart, so it opens within ${minutes}.`;
    return { round, needed: 0, missing: [], next };
  };
  while (!signal.aborted && clock.nowMs() < opensAtMs) {
    const change = roster.waitForChange(signal, opensAtMs - clock.nowMs());
    await waitStatus.during(change, describe);
  }
}

/**
 * Resolves when the clients of an ended run have fetched the model and left. Absent members get the grace period to turn
 * up, or `schedule.lingerSeconds`.
 */
export async function drainClients(run: Run, signal: AbortSignal): Promise<void> {
  const { roster, clock, graceMs } = run;
  const { simulation, queue } = run.settings;
  // A queue keeps the final model for them, and has other jobs to run.
  const lingerMs = queue ? 0 : 1000 * (run.schedule.lingerSeconds ?? 0);
  const absentWaitMs = simulation || run.end?.failure ? 0 : Math.max(graceMs, lingerMs);
  const startMs = clock.nowMs();
  const listUntold = () => roster.absent.filter((client) => !run.wasToldOfEnd(client));
  if (absentWaitMs > graceMs && listUntold().length > 0)
    run.warn(
      `The server stays for up to ${formatDuration(absentWaitMs / 1000)}, until these have the model: ${formatNameList(listUntold())}.`,
    );
  const shouldWait = () => {
    const elapsedMs = clock.nowMs() - startMs;
    if (roster.presentCount > 0) return elapsedMs < absentWaitMs + DEFAULT_DEADLINE_SECONDS * 1000;
    return elapsedMs < absentWaitMs && listUntold().length > 0;
  };
  while (!signal.aborted && shouldWait()) await roster.waitForChange(signal);
}
