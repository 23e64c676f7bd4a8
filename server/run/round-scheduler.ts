import { resolveCohortRules } from '../../federation/job.js';
import { isEndless, MAX_DELAY_SECONDS } from '../../federation/schedule.js';
import { NO_KEYS_REASON } from '../../federation/secure/messages.js';
import { MAX_SUMMANDS } from '../../federation/statistics/multiword-integers.js';
import { hasBufferedTask, type MethodInstance } from '../../jobs/instance.js';
import { formatDuration, formatNameList, pluralize } from '../../shared/format.js';
import { countMinimumCandidates, getRoundQuorum, isCohortFinal, sampleCohort } from '../rounds/cohort.js';
import { explainDivergence } from '../rounds/divergence.js';
import type { RoundAttempt } from '../rounds/round-attempt.js';
import { RoundJournal } from '../rounds/round-journal.js';
import { TaskDispatcher } from '../rounds/task-dispatcher.js';
import { QuorumError } from '../rounds/wait-rule.js';
import type { OpenRound } from '../storage/store-interfaces.js';
import type { Run } from './run.js';
import { waitForClients } from './wait-for-clients.js';

/** If this many cohorts in a row have their replies refused, the job is at fault, and not the clients. */
const MAX_REFUSED_COHORTS = 4;

const LOST_KEYS_WARNING = 'It is drawn again: its clients no longer have the keys of the secure sum that was stored.';

/** The parts of an attempt that its journal stores. */
type StoredAttempt = Pick<RoundAttempt, 'cohort' | 'journal'>;

/**
 * Decides when one round opens, who is in it, and when it is drawn again. It implements "The rule of a round" in
 * docs/protocol.md. Without an `instance`, it schedules the secure sum of statistics that comes before round 1.
 */
export class RoundScheduler {
  /** Everyone who has been drawn, in any attempt. */
  readonly drawn = new Set<string>();
  readonly #minimum: number;
  /** Whether the job wants every client in every round. */
  readonly #wantsEveryone: boolean;
  /** How many deadlines each client has missed in this round, in its current session. */
  readonly #misses = new Map<string, { count: number; sessionId?: string }>();
  #lastOverdue: readonly string[] = [];
  /** The clients whose replies were refused. Each gets another chance with a new session, or new data. */
  readonly #refused = new Map<string, { reason: string; sessionId?: string; dataId?: string }>();
  #refusedCohorts = 0;
  /** The members of earlier attempts whose secure sums may be known. A sum over any of them could give one away. */
  readonly #summed: Set<string>;
  /** The attempt that a restart interrupted after it had stored a sum. It keeps its cohort. */
  #interrupted: OpenRound | undefined;
  #deadlineMs: number | undefined;

  constructor(
    private readonly run: Run,
    private readonly round: number,
    private readonly instance?: MethodInstance,
  ) {
    const { count, perRound } = resolveCohortRules(run.job);
    const { overSelection = 1, newDataOnly } = run.schedule;
    const isBuffered = hasBufferedTask(instance?.pipelines.values() ?? []);
    this.#wantsEveryone = perRound === count && !isBuffered && overSelection === 1 && !newDataOnly;
    this.#minimum = countMinimumCandidates(run.job, instance?.accountant);
    this.#deadlineMs = run.deadlineMs;
    const { openRound } = run.stored;
    if (openRound?.round === round && Boolean(openRound.schema) === Boolean(instance)) this.#interrupted = openRound;
    this.#summed = new Set(this.#interrupted?.summedEarlier);
  }

  /** Calls `work` with one cohort after another, until it does not end in a `QuorumError`. */
  async attemptUntilDone<T>(work: (attempt: RoundAttempt) => Promise<T>): Promise<T> {
    for (let redraws = 0; ; redraws++) {
      await this.waitForOpening();
      const isResumed = this.#interrupted !== undefined;
      const attempt = this.#openAttempt(redraws);
      try {
        return await work(attempt);
      } catch (error) {
        if (!(error instanceof QuorumError)) throw error;
        if (isResumed && this.#hasLostKeys(attempt, error)) this.run.warn(LOST_KEYS_WARNING);
        else this.#prepareRedraw(attempt, error);
      }
    }
  }

  /** Resolves when a cohort can be drawn, with all who are here enrolled. */
  async waitForOpening(): Promise<void> {
    const { roster } = this.run;
    await waitForClients(this.run, {
      round: this.round,
      minimum: this.#minimum,
      listCandidates: () => this.#listCandidates(),
      // After a restart of the server, every job waits for its members to find it again.
      deservesGrace: (client) => this.drawn.size === 0 && (this.#wantsEveryone || !roster.hasLeft(client)),
      describeExclusions: () => this.#describeExclusions(),
    });
    roster.enrol();
  }

  /** Whether enough other clients are here for a new attempt, if the task gives up on those that are `pending`. */
  canRedraw(attempt: StoredAttempt, pending: ReadonlySet<string>): boolean {
    return this.#countMissingForRedraw(attempt, pending) <= 0;
  }

  #countMissingForRedraw({ cohort, journal }: StoredAttempt, pending: ReadonlySet<string>): number {
    const summed = new Set(journal.hasSums ? cohort : []);
    const others = this.#listCandidates().filter((client) => !summed.has(client) && !pending.has(client));
    return this.#minimum - others.length;
  }

  /**
   * Whether a stored secure sum can never be opened, because its members have deleted their keys. They have if the run went
   * on after a backup. A sum that stays closed gives nothing away, so the same clients may be drawn again.
   */
  #hasLostKeys({ journal }: StoredAttempt, { overdue, refusals }: QuorumError): boolean {
    const reasons = [...refusals.values()];
    const isOnlyCause =
      overdue.length === 0 && reasons.length > 0 && reasons.every((reason) => reason === NO_KEYS_REASON);
    return isOnlyCause && !isCohortFinal(this.instance?.accountant, journal);
  }

  /** Notes who held the attempt up. Throws the error if the round must fail instead. */
  #prepareRedraw({ cohort, journal }: RoundAttempt, error: QuorumError): void {
    const { roster, emit } = this.run;
    const { overdue, refusals } = error;
    if (isCohortFinal(this.instance?.accountant, journal) || overdue.length + refusals.size === 0) throw error;
    if (journal.hasSums) for (const client of cohort) this.#summed.add(client);

    // A revoked site is missing, not at fault: it may be invited again.
    const refused = [...refusals].filter(([client]) => !roster.evicted.has(client));
    for (const [client, reason] of refused) this.#refused.set(client, { reason, ...this.#identify(client) });
    if (overdue.length === 0 && refused.length > 0 && !this.#mayRedrawAfterRefusals()) throw error;

    for (const client of overdue)
      this.#misses.set(client, { count: this.#countMisses(client) + 1, sessionId: roster.getSession(client)?.id });
    this.#lastOverdue = overdue;
    let message = `It is drawn again: ${error.message}`;
    // A client that is here and late may only be slow, and so may the next ones.
    if (this.#deadlineMs && overdue.some((client) => roster.getSession(client))) {
      this.#deadlineMs = Math.min(2 * this.#deadlineMs, 1000 * MAX_DELAY_SECONDS);
      message += ` This round's deadline is now ${formatDuration(this.#deadlineMs / 1000)}.`;
    }
    emit({ event: 'warning', round: this.round, message });
  }

  /**
   * An endless run can wait for new clients. A simulation does not redraw for refusals, since the order in which they
   * came would decide its result.
   */
  #mayRedrawAfterRefusals(): boolean {
    const { job, roster, settings } = this.run;
    const usable = [...new Set([...roster.members.keys(), ...roster.present])].filter((id) => this.#isUsable(id));
    this.#refusedCohorts++;
    if (settings.simulation || this.#refusedCohorts >= MAX_REFUSED_COHORTS) return false;
    return isEndless(job.rounds) || usable.length >= this.#minimum;
  }

  #isUsable(client: string): boolean {
    return !this.#isStillRefused(client) && !this.#summed.has(client);
  }

  #identify(client: string) {
    return { sessionId: this.run.roster.getSession(client)?.id, dataId: this.run.reports.getDeclaredData(client)?.id };
  }

  #isStillRefused(client: string): boolean {
    const refusal = this.#refused.get(client);
    if (!refusal) return false;
    const { sessionId = refusal.sessionId, dataId } = this.#identify(client);
    return sessionId === refusal.sessionId && dataId === refusal.dataId;
  }

  #listCandidates(): readonly string[] {
    const { roster, reports, schedule } = this.run;
    return roster.present.filter(
      (client) => this.#isUsable(client) && (!schedule.newDataOnly || reports.hasNewData(client)),
    );
  }

  /** A sentence for each reason why clients that are here cannot be drawn. */
  #describeExclusions(): string[] {
    const { job, roster, reports, schedule } = this.run;
    const summed = roster.present.filter((client) => this.#summed.has(client));
    const refused = roster.present.filter((client) => this.#isStillRefused(client));
    const stale = schedule.newDataOnly ? roster.present.filter((client) => !reports.hasNewData(client)) : [];
    const reason = refused.length > 0 ? explainDivergence(job, `${this.#refused.get(refused[0])?.reason}.`) : '';
    return [
      summed.length > 0 && `In its earlier secure sum: ${formatNameList(summed)}.`,
      refused.length > 0 && `Refused until they join again: ${formatNameList(refused)}, since ${reason}`,
      stale.length > 0 && `With no new data: ${formatNameList(stale)}.`,
    ].filter((sentence) => sentence !== false);
  }

  #countMisses(client: string): number {
    const misses = this.#misses.get(client);
    return misses && misses.sessionId === this.run.roster.getSession(client)?.id ? misses.count : 0;
  }

  /** Leaves out the clients that missed the last deadline, and then those that have missed most, as far as enough remain. */
  #preferPunctual(candidates: readonly string[]): readonly string[] {
    const lastOverdue = new Set(this.#lastOverdue);
    const others = candidates.filter((client) => !lastOverdue.has(client));
    const pool = others.length >= this.#minimum ? others : candidates;
    const maxMisses =
      pool.map((client) => this.#countMisses(client)).sort((a, b) => a - b)[this.#minimum - 1] ?? Infinity;
    return pool.filter((client) => this.#countMisses(client) <= maxMisses);
  }

  #drawCohort(): readonly string[] {
    const { job, buffer, schedule } = this.run;
    const pool = this.#preferPunctual(this.#listCandidates());
    if (!this.instance) return pool.slice(0, MAX_SUMMANDS);
    const idle = pool.filter((client) => !buffer.getAssignment(client));
    const size = Math.ceil(resolveCohortRules(job).perRound * (schedule.overSelection ?? 1) - 1e-9);
    return sampleCohort(this.instance, this.round, idle, size);
  }

  #openAttempt(redraws: number): RoundAttempt {
    const { run, round, instance } = this;
    const openRound = this.#interrupted ?? {
      round,
      schema: instance?.schema,
      account: run.last?.account ?? instance?.accountant?.initialSpent(),
      cohort: this.#drawCohort(),
      entries: {},
      charges: 0,
      summedEarlier: this.#summed.size > 0 ? [...this.#summed] : undefined,
    };
    this.#interrupted = undefined;
    // Version 0.1.0 stored no cohort for the statistics.
    const cohort = instance || openRound.cohort.length > 0 ? openRound.cohort : this.#drawCohort();
    for (const client of cohort) this.drawn.add(client);
    const journal = new RoundJournal(run.folder, run.roster, openRound);
    return {
      cohort,
      journal,
      quorum: getRoundQuorum(run.job),
      target: instance && (run.schedule.overSelection ?? 1) > 1 ? resolveCohortRules(run.job).perRound : undefined,
      dispatcher: new TaskDispatcher(run.createDispatchContext(), round, redraws),
      waitRules: this.createWaitRules({ cohort, journal }),
    };
  }

  createWaitRules(attempt: StoredAttempt): RoundAttempt['waitRules'] {
    const deadlineMs = this.#deadlineMs;
    const isFinal = () => isCohortFinal(this.instance?.accountant, attempt.journal);
    const training = {
      deadlineMs,
      shouldGiveUp: (pending: ReadonlySet<string>) => {
        if (isFinal() || this.canRedraw(attempt, pending)) return true;
        this.run.failIfTooManyDeclined(this.#minimum);
        return false;
      },
      describeShortfall: (pending: ReadonlySet<string>) => {
        if (isFinal()) return 'its sum is only noise, since a private round is not drawn again';
        const needed = this.#countMissingForRedraw(attempt, pending);
        if (needed <= 0) return 'it is drawn again';
        const outsiders = attempt.journal.hasSums ? ' from outside its secure sum' : '';
        return `it goes on when they answer, or is drawn again with ${pluralize(needed, 'more client')}${outsiders}`;
      },
    };
    const evaluation = {
      deadlineMs,
      maxAbsenceMs: this.#wantsEveryone ? this.run.graceMs : 0,
      shouldGiveUp: () => true,
      describeShortfall: () => 'it goes on without scores',
    };
    return { training, evaluation };
  }
}
