import { isKeptInHistory, RECENT_ROUNDS, thinHistory } from '../../federation/history.js';
import { isEndless } from '../../federation/schedule.js';
import { rewriteMetrics } from '../monitoring/output-files.js';
import type { RunMember } from '../storage/store-interfaces.js';
import type { MemberChanges } from './client-roster.js';
import type { Run } from './run.js';

const ROUNDS_BETWEEN_PRUNINGS = 50;
/** A member with no private state is forgotten once it has been away for this many rounds. */
const MAX_ABSENT_ROUNDS = 2 * RECENT_ROUNDS;

/** A run with a last round keeps every round and member. One with none must not grow for ever. */
export const isPruningDue = ({ job }: Run, round: number) =>
  isEndless(job.rounds) && round % ROUNDS_BETWEEN_PRUNINGS === 0;

/** The changes that bring each member's `absentSinceRound` up to date. */
export function markAbsences({ roster }: Run, round: number): MemberChanges {
  const changes = new Map<string, Partial<RunMember>>();
  for (const { id, absentSinceRound } of roster.members.values()) {
    const isPresent = roster.getSession(id) !== undefined;
    if (isPresent && absentSinceRound !== undefined) changes.set(id, { absentSinceRound: undefined });
    if (!isPresent && absentSinceRound === undefined) changes.set(id, { absentSinceRound: round });
  }
  return changes;
}

/** Drops old rounds from the history, and members that have long gone. */
export async function pruneRun({ folder, roster, receiver, reports, buffer }: Run, round: number): Promise<void> {
  const hasGone = ({ id, stateId, absentSinceRound = round }: RunMember) =>
    !stateId && round - absentSinceRound >= MAX_ABSENT_ROUNDS && !buffer.getAssignment(id);
  const members = [...roster.members.values()].filter(hasGone).map(({ id }) => id);
  const history = await folder.store.history();
  const rounds = history.map((summary) => summary.round).filter((earlier) => !isKeptInHistory(earlier, round));
  await folder.store.prune({ rounds, members });
  for (const client of members) {
    roster.forget(client);
    receiver.forget(client);
  }
  reports.prune();
  if (rounds.length > 0) await rewriteMetrics(folder.path, thinHistory(history));
}
