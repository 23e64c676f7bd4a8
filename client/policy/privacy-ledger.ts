import type { PrivacyAccountant } from '../../federation/privacy/accountant.js';
import { type DpSgdPlan, toReleaseGroup } from '../../federation/privacy/dp-sgd.js';
import { computeEpsilon, type ReleaseGroup } from '../../federation/privacy/epsilon.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { Assignment } from '../../protos/messages.js';
import { total } from '../../shared/math.js';

// How one run's entry in a site's ledger changes. docs/privacy.md gives the reasons.

export interface PrivacyCost {
  readonly epsilon: number;
  readonly delta: number;
}

/** What one run has cost a site. Version 0.1.0 stored only the cost, which it charged for the whole job in advance. */
export interface LedgerEntry extends PrivacyCost {
  /** The last round that the site knows to be committed, and the start of the server that it heard from. */
  readonly committedRound?: number;
  readonly startId?: string;
  /** If every round draws the site: how many noised sums it has answered, at each level of noise. */
  readonly answered?: readonly { readonly noiseMultiplier: number; readonly count: number }[];
  /** The sums of the latest round that are counted in `answered`. After a crash the server asks for them again. */
  readonly countedSums?: readonly string[];
  /** If rounds draw the site in secret: the round that each restore went back to. */
  readonly restoredTo?: readonly number[];
  /** Under DP-SGD: how many steps the site has taken, at each sample rate and level of noise. */
  readonly steps?: readonly ReleaseGroup[];
}

/** A method under differential privacy for whole clients. */
export type PrivateInstance = MethodInstance & { readonly accountant: PrivacyAccountant };

/** Where the server says that the run stands. */
export interface RunPosition {
  /** The last committed round. */
  readonly round: number;
  /** The ids of the latest starts of a server on this run. An older server gives none. */
  readonly startIds: readonly string[];
}

function wasRestored({ committedRound = 0, startId }: LedgerEntry, { round, startIds }: RunPosition): boolean {
  const hasForgottenStart = startId !== undefined && startIds.length > 0 && !startIds.includes(startId);
  return round < committedRound || hasForgottenStart;
}

/** A cost never falls, whatever a later job or accountant makes of the same rounds. */
const withCostAtLeast = (entry: LedgerEntry, { epsilon, delta }: PrivacyCost): LedgerEntry => ({
  ...entry,
  epsilon: Math.max(entry.epsilon, epsilon),
  delta: Math.max(entry.delta, delta),
});

/** The site believes the server if it claims less noise than the job calls for, and never if it claims more. */
function addAnswers(entry: LedgerEntry, { accountant }: PrivateInstance, count: number, claimedNoise = 0): LedgerEntry {
  if (count === 0) return entry;
  const noiseMultiplier = Math.min(
    accountant.initialSpent().noiseMultiplier,
    claimedNoise > 0 ? claimedNoise : Infinity,
  );
  const groups = entry.answered ?? [];
  const earlierCount = groups.find((group) => group.noiseMultiplier === noiseMultiplier)?.count ?? 0;
  const answered = [
    ...groups.filter((group) => group.noiseMultiplier !== noiseMultiplier),
    { noiseMultiplier, count: earlierCount + count },
  ];
  const { delta } = accountant.options;
  const releases = answered.map((group) => ({ ...group, q: 1 }));
  return withCostAtLeast({ ...entry, answered }, { epsilon: computeEpsilon(releases, delta), delta });
}

/**
 * A site cannot count the rounds that passed it over, and its guarantee rests on them as much as on those that drew it.
 * So it is charged for the whole job, and after each restore for all the rounds that are run again.
 */
function chargeSampledRun(entry: LedgerEntry, { accountant }: PrivateInstance): LedgerEntry {
  const { plannedEpsilon, options } = accountant;
  const repeatCosts = (entry.restoredTo ?? []).map((round) =>
    accountant.epsilonAfter(accountant.initialSpent(), Math.max(0, accountant.plannedRounds - round)),
  );
  return withCostAtLeast(entry, {
    epsilon: plannedEpsilon + total(repeatCosts),
    delta: options.delta * (1 + repeatCosts.length),
  });
}

/** The entry after the server has said which rounds are committed, as it does on joining and after each of the site's rounds. */
export function recordPosition(
  stored: LedgerEntry | undefined,
  instance: PrivateInstance,
  position: RunPosition,
): LedgerEntry {
  const { round, startIds } = position;
  const isRestore = stored !== undefined && wasRestored(stored, position);
  const entry = { epsilon: 0, delta: 0, ...stored, committedRound: round, startId: startIds.at(-1) };
  if (instance.accountant.q < 1)
    return chargeSampledRun(
      isRestore ? { ...entry, restoredTo: [...(entry.restoredTo ?? []), round] } : entry,
      instance,
    );

  const isFromVersion1 = stored !== undefined && stored.committedRound === undefined;
  if (isFromVersion1) return addAnswers(entry, instance, round * instance.accountant.sumsPerRound);
  if (!isRestore) return entry;
  // The backup may hold a secure sum with this site's reply in it, which the others can open again without this site.
  const reopenedSums = instance.job.privacy.secureAggregation && entry.answered ? 1 : 0;
  return addAnswers({ ...entry, countedSums: [] }, instance, reopenedSums);
}

/** The entry once the site has run one more round's steps of DP-SGD. What the server says of rounds plays no part. */
export function recordTraining(stored: LedgerEntry | undefined, plan: DpSgdPlan): LedgerEntry {
  const added = toReleaseGroup(plan, 1);
  const isAlike = ({ q, noiseMultiplier }: ReleaseGroup) => q === added.q && noiseMultiplier === added.noiseMultiplier;
  const groups = stored?.steps ?? [];
  const count = added.count + (groups.find(isAlike)?.count ?? 0);
  const steps = [...groups.filter((group) => !isAlike(group)), { ...added, count }];
  const { delta } = plan;
  return withCostAtLeast({ epsilon: 0, delta, ...stored, steps }, { epsilon: computeEpsilon(steps, delta), delta });
}

/** The entry once the site has sent its reply to this assignment. */
export function recordReply(entry: LedgerEntry, instance: PrivateInstance, assignment: Assignment): LedgerEntry {
  const { task, round, turn, request, noiseMultiplier } = assignment;
  const isNoised = instance.pipelines.get(task)?.mechanism && !assignment.stage;
  if (!isNoised || instance.accountant.q < 1) return entry;
  const sum = `${round} ${turn} ${request?.digest}`;
  const countedSums = (entry.countedSums ?? []).filter((counted) => counted.startsWith(`${round} `));
  if (countedSums.includes(sum)) return entry;
  return addAnswers({ ...entry, countedSums: [...countedSums, sum] }, instance, 1, noiseMultiplier);
}
