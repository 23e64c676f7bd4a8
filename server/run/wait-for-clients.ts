import { resolveCohortRules } from '../../federation/job.js';
import { DEFAULT_DEADLINE_SECONDS, type Run } from './run.js';

/** How many heartbeats absent clients are given to turn up, after a restart and at the end of a run. */
const GRACE_HEARTBEATS = 2;
/** While more clients than this are missing, the count is reported at most once a heartbeat. */
const MAX_MISSING_TO_REPORT = 20;

const isWithinGrace = ({ clock, settings }: Run, sinceMs: number) =>
  clock.nowMs() - sinceMs < GRACE_HEARTBEATS * settings.heartbeatMs;

function countRequiredClients(run: Run, round: number): number {
  const { count, quorum } = resolveCohortRules(run.job);
  if (run.settings.simulation || round === 1) return count;
  const isFirstSinceRestart = round === (run.stored.checkpoint?.round ?? 0) + 1;
  // The clients of a frozen server take a while to give it up and then come together, so the grace starts with the first.
  const graceStartMs = run.roster.firstJoinAtMs ?? run.clock.nowMs();
  return isFirstSinceRestart && isWithinGrace(run, graceStartMs) ? count : quorum;
}

/** Round 1, and every simulated round, waits for all the job's clients. Any other waits for a quorum. */
export async function waitForClients(run: Run, round: number): Promise<void> {
  const { roster, clock, signal } = run;
  const { simulation, heartbeatMs } = run.settings;
  let lastReport = { needed: 0, atMs: -Infinity };
  while (true) {
    signal.throwIfAborted();
    const needed = countRequiredClients(run, round) - roster.presentCount;
    if (needed <= 0) return;
    const areWorkersStarting = simulation && isWithinGrace(run, run.openedAtMs);
    const isThrottled = needed > MAX_MISSING_TO_REPORT && clock.nowMs() - lastReport.atMs < heartbeatMs;
    if (needed !== lastReport.needed && !areWorkersStarting && !isThrottled) {
      run.emit({ event: 'waiting', round, needed, missing: roster.absent });
      lastReport = { needed, atMs: clock.nowMs() };
    }
    await roster.waitForChange(signal, heartbeatMs);
  }
}

/** Resolves when the clients of an ended run have fetched the model and left. Absent ones get a short while to turn up. */
export async function drainClients(run: Run, signal: AbortSignal): Promise<void> {
  const { roster, clock } = run;
  const { simulation, heartbeatMs } = run.settings;
  const waitsForAbsent = !simulation && !run.end?.failure;
  const startMs = clock.nowMs();
  const shouldWait = () => {
    if (roster.presentCount > 0) return clock.nowMs() - startMs < DEFAULT_DEADLINE_SECONDS * 1000;
    return waitsForAbsent && isWithinGrace(run, startMs) && roster.absent.some((client) => !run.wasToldOfEnd(client));
  };
  while (!signal.aborted && shouldWait()) await roster.waitForChange(signal, heartbeatMs);
}
