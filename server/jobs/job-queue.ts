import { join } from 'node:path';
import type { Plugin } from '../../federation/contract.js';
import type { JobView } from '../../federation/dashboard.js';
import type { Job } from '../../federation/job.js';
import { CLIENT_ID, NAME_RULE } from '../../federation/wire.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { resolveJob } from '../../jobs/resolve.js';
import type * as wire from '../../protos/messages.js';
import { onAbort } from '../../shared/async/abort.js';
import { DisposerStack } from '../../shared/async/disposer-stack.js';
import { Mutex } from '../../shared/async/mutex.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { siteOwnerId } from '../access/authenticator.js';
import type { AccessRecords } from '../access/open-access-stores.js';
import { readStoredView } from '../dashboard/stored-jobs.js';
import type { ServerEvent } from '../events.js';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import type { ModelOffer } from '../rpc/model-offer.js';
import type { RunRouter } from '../rpc/run-router.js';
import { findJobDifference, matchStoredDefaults } from '../run/check-same-job.js';
import { type FinishedRun, type RunHandle, startRun } from '../run/lifecycle.js';
import { openRun, type RunOptions } from '../run/open-run.js';
import type { JobRecord } from '../storage/store-interfaces.js';
import { getKeptRound } from '../storage/store-interfaces.js';
import { readFinalModel, saveFinalModel } from './final-models.js';
import { buildJobStatus, JobCancelledError } from './job-status.js';

export type QueueEvent =
  | ServerEvent
  | { event: 'began'; job: string; rounds: number; handle: RunHandle }
  | { event: 'finished'; job: string; finished: FinishedRun }
  | { event: 'failed' | 'cancelled'; job: string; reason: string };

export interface QueueOptions extends Omit<RunOptions, 'job' | 'simulation' | 'queue' | 'onEvent'> {
  /** A job can name only these, and the built-in methods. */
  readonly plugins?: readonly Plugin[];
  onEvent?(event: QueueEvent): void;
}

/**
 * Runs the jobs that are submitted, one at a time, each in a folder of its own. After a restart it goes on with the one
 * it had.
 */
export class JobQueue implements JobAdmin {
  /** By name. */
  readonly #jobs: Map<string, JobRecord>;
  readonly #storedViews = new WeakMap<JobRecord, JobView>();
  readonly #mutex = new Mutex();
  #current: { record: JobRecord; cancel: AbortController } | undefined;
  #wake = () => {};

  constructor(
    private readonly options: QueueOptions,
    private readonly records: AccessRecords,
    private readonly router: RunRouter,
    stored: readonly JobRecord[],
  ) {
    this.#jobs = new Map(stored.map((job) => [job.name, job]));
  }

  submit({ name, jobJson }: wire.SubmitJobRequest): Promise<wire.SubmitJobResponse> {
    return this.#mutex.runExclusive(async () => {
      if (!CLIENT_ID.test(name)) throw inputError(NAME_RULE);
      const existing = this.#sortedJobs().find((queuedJob) => queuedJob.name.toLowerCase() === name.toLowerCase());
      if (existing && existing.name !== name)
        throw inputError(`There is a job "${existing.name}", and names must differ by more than case.`);
      if (existing?.state === 'queued')
        throw inputError(`"${name}" has been submitted and has not ended. Wait for it, or cancel it.`);
      const submitted = await resolveWrittenJob(parseJob(jobJson), this.options.plugins);
      const { job, withFirstDefaults } = existing?.last
        ? matchStoredDefaults(existing.job as Job, submitted)
        : submitted;
      if (existing) checkResubmission(existing, job);
      const ahead = this.#queuedJobs().length;
      await this.#save({
        name,
        job,
        withFirstDefaults: withFirstDefaults?.job,
        last: existing?.last,
        order: (this.#sortedJobs().at(-1)?.order ?? 0) + 1,
        state: 'queued',
      });
      this.records.audit.record('submitted', { job: name, method: job.method.name, privacy: job.privacy });
      this.#wake();
      return { ahead };
    });
  }

  cancel({ name }: wire.CancelJobRequest): Promise<wire.CancelJobResponse> {
    return this.#mutex.runExclusive(async () => {
      const record = this.#queuedJobs().find((queuedJob) => !name || queuedJob.name === name);
      if (!record) throw inputError(name ? `No job named "${name}" is queued or running.` : 'No job is running.');
      await this.#save({ ...this.#withLatestRound(record), state: 'cancelled' });
      this.records.audit.record('cancelled', { job: record.name });
      if (this.#current?.record === record) this.#current.cancel.abort(new JobCancelledError());
      else this.options.onEvent?.({ event: 'cancelled', job: record.name, reason: new JobCancelledError().message });
      return { name: record.name };
    });
  }

  async list(): Promise<wire.ListJobsResponse> {
    const running = this.#current?.record;
    const { run } = this.router;
    return {
      jobs: this.#sortedJobs().map((record) =>
        record === running
          ? buildJobStatus({ ...this.#withLatestRound(record), note: run?.waitNote }, 'running', run?.progress.list())
          : buildJobStatus(record, record.state),
      ),
    };
  }

  async readStoredView(name: string): Promise<JobView | undefined> {
    const record = this.#jobs.get(name);
    if (!record) return undefined;
    const view =
      this.#storedViews.get(record) ?? (await readStoredView(record, this.#getFolder(name), this.options.term));
    this.#storedViews.set(record, view);
    return view;
  }

  /** The model of a finished or cancelled job, for a site that took part in it. */
  async findFinalModel(runId: string, owner: string): Promise<ModelOffer | undefined> {
    const record = this.#sortedJobs().find((job) => job.runId === runId);
    return record && readFinalModel(this.#getFolder(record.name), owner);
  }

  /**
   * Resolves once `closeSignal` has aborted. Rejects if a job's end cannot be stored, since the job would otherwise run
   * again and again.
   */
  async runJobs(closeSignal: AbortSignal): Promise<void> {
    const stopListening = onAbort(closeSignal, () => this.#wake());
    while (!closeSignal.aborted) {
      const [next] = this.#queuedJobs();
      if (next) await this.#runJob(next, closeSignal);
      else
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
    }
    stopListening();
  }

  async #runJob(record: JobRecord, closeSignal: AbortSignal): Promise<void> {
    const { onEvent } = this.options;
    const { name: job } = record;
    const cancel = new AbortController();
    this.#current = { record, cancel };
    let runHandle: RunHandle | undefined;
    let stopListening = () => {};
    try {
      const handle = await this.#startRun(record);
      runHandle = handle;
      onAbort(cancel.signal, () => handle.fail(cancel.signal.reason));
      stopListening = onAbort(closeSignal, () => void handle.close());
      this.router.setRun(handle.run);
      onEvent?.({ event: 'began', job, rounds: handle.run.job.rounds, handle });
      const finished = await handle.finished;
      await saveFinalModel(handle.run);
      await this.#recordEnd(record, { state: 'finished', note: finished.note });
      onEvent?.({ event: 'finished', job, finished });
    } catch (error) {
      if (closeSignal.aborted) return;
      // Cancelling is how an endless job ends, so its members may still want its model.
      if (runHandle && cancel.signal.aborted) await saveFinalModel(runHandle.run);
      onEvent?.({ event: cancel.signal.aborted ? 'cancelled' : 'failed', job, reason: getErrorMessage(error) });
      await this.#recordEnd(record, { state: 'failed', note: getErrorMessage(error) });
    } finally {
      this.#current = undefined;
      await runHandle?.drain();
      stopListening();
      this.#storedViews.delete(record);
      this.router.setRun(undefined);
    }
  }

  async #startRun(record: JobRecord): Promise<RunHandle> {
    const { plugins, term } = this.options;
    const { name } = record;
    const withFirstDefaults = record.withFirstDefaults
      ? await resolveJob(record.withFirstDefaults, plugins)
      : undefined;
    const job = { ...(await resolveJob(record.job, plugins)), withFirstDefaults };
    const queue = { countInvitedSites: (declined: ReadonlySet<string>) => this.#countInvitedSites(declined) };
    const runOptions = { ...this.options, job, out: this.#getFolder(name), storedAs: name, queue };
    return DisposerStack.disposeOnError(async (disposers) => {
      const run = await openRun(runOptions, disposers);
      return startRun(run, disposers, term);
    });
  }

  #getFolder(name: string): string {
    return join(this.options.out, 'jobs', name);
  }

  /** The sites that are enrolled or could still enrol. A relay may stand for any number. */
  #countInvitedSites(declined: ReadonlySet<string>): number {
    const { sites, openInvitations } = this.records.siteRegistry;
    const enrolled = sites.filter(({ revoked }) => !revoked);
    if ([...enrolled, ...openInvitations].some(({ relay }) => relay)) return Infinity;
    const willing = enrolled.filter(({ name }) => !declined.has(siteOwnerId(name)));
    return willing.length + total(openInvitations.map(({ usesLeft }) => usesLeft));
  }

  /** A record that has been replaced meanwhile was cancelled, and stays so. */
  #recordEnd(record: JobRecord, end: Pick<JobRecord, 'state' | 'note'>): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      if (this.#jobs.get(record.name) !== record) return;
      await this.#save({ ...this.#withLatestRound(record), ...end });
      this.records.audit.record('ended', { job: record.name, state: end.state, note: end.note });
    });
  }

  #withLatestRound(record: JobRecord): JobRecord {
    const run = this.#current?.record === record ? this.router.run : undefined;
    if (!run?.last) return record;
    return {
      ...record,
      runId: run.record.id,
      last: { round: run.last.round, metrics: getKeptRound(run.last).summary.metrics },
    };
  }

  async #save(record: JobRecord): Promise<void> {
    await this.records.store.saveJob(record);
    this.#jobs.set(record.name, record);
  }

  #sortedJobs(): JobRecord[] {
    return [...this.#jobs.values()].sort((a, b) => a.order - b.order);
  }

  #queuedJobs(): JobRecord[] {
    return this.#sortedJobs().filter(({ state }) => state === 'queued');
  }
}

/** Throws if the job could not go on from the rounds that its name has, so that their record stays as it is. */
function checkResubmission({ name, job: earlier, state, last }: JobRecord, job: Job): void {
  const remedy = 'Submit it under another --name.';
  if (last && job.rounds < last.round)
    throw inputError(
      `"${name}" already has ${pluralize(last.round, 'round')}, so rounds cannot be ${job.rounds}. ${remedy}`,
    );
  // The record of a job that failed may not be of the job that its rounds belong to.
  const difference = state === 'finished' && findJobDifference(earlier as Job, job);
  if (difference) throw inputError(`"${name}" has finished as a different job: ${difference}. ${remedy}`);
}

function parseJob(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw inputError('The job is not JSON.');
  }
}
