import { join } from 'node:path';
import type { Plugin } from '../../federation/contract.js';
import { CLIENT_ID, NAME_RULE } from '../../federation/wire.js';
import { resolveJob } from '../../jobs/resolve.js';
import type * as wire from '../../protos/messages.js';
import { onAbort } from '../../shared/async/abort.js';
import { DisposerStack } from '../../shared/async/disposer-stack.js';
import { Mutex } from '../../shared/async/mutex.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import type { AccessRecords } from '../access/open-access-stores.js';
import type { ServerEvent } from '../events.js';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import type { RunRouter } from '../rpc/run-router.js';
import { type FinishedRun, type RunHandle, startRun } from '../run/lifecycle.js';
import { openRun, type RunOptions } from '../run/open-run.js';
import type { JobRecord } from '../storage/store-interfaces.js';
import { buildJobStatus, JobCancelledError, StragglerTracker } from './job-status.js';

export type QueueEvent =
  | ServerEvent
  | { event: 'began'; job: string; rounds: number; handle: RunHandle }
  | { event: 'finished'; job: string; finished: FinishedRun }
  | { event: 'failed' | 'cancelled'; job: string; reason: string };

export interface QueueOptions extends Omit<RunOptions, 'job' | 'simulation' | 'onEvent'> {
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
  readonly #mutex = new Mutex();
  #current: { record: JobRecord; cancel: AbortController; stragglers: StragglerTracker } | undefined;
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
      const { job } = await resolveJob(parseJob(jobJson), this.options.plugins);
      const ahead = this.#queuedJobs().length;
      await this.#save({
        name,
        job,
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
    const { record: running, stragglers } = this.#current ?? {};
    return {
      jobs: this.#sortedJobs().map((record) =>
        record === running
          ? buildJobStatus({ ...this.#withLatestRound(record), note: stragglers?.note }, 'running')
          : buildJobStatus(record, record.state),
      ),
    };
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
    const stragglers = new StragglerTracker(onEvent);
    this.#current = { record, cancel, stragglers };
    let runHandle: RunHandle | undefined;
    let stopListening = () => {};
    try {
      const handle = await this.#startRun(record, stragglers.onEvent);
      runHandle = handle;
      onAbort(cancel.signal, () => handle.fail(cancel.signal.reason));
      stopListening = onAbort(closeSignal, () => void handle.close());
      this.router.setRun(handle.run);
      onEvent?.({ event: 'began', job, rounds: handle.run.job.rounds, handle });
      const finished = await handle.finished;
      await this.#recordEnd(record, 'finished', finished.endedEarly);
      onEvent?.({ event: 'finished', job, finished });
    } catch (error) {
      if (closeSignal.aborted) return;
      onEvent?.({ event: cancel.signal.aborted ? 'cancelled' : 'failed', job, reason: getErrorMessage(error) });
      await this.#recordEnd(record, 'failed', getErrorMessage(error));
    } finally {
      this.#current = undefined;
      await runHandle?.drain();
      stopListening();
      this.router.setRun(undefined);
    }
  }

  async #startRun(record: JobRecord, onEvent: RunOptions['onEvent']): Promise<RunHandle> {
    const { out, plugins, term } = this.options;
    const { name } = record;
    const job = await resolveJob(record.job, plugins);
    const runOptions = { ...this.options, job, out: join(out, 'jobs', name), storedAs: name, onEvent };
    return DisposerStack.disposeOnError(async (disposers) => {
      const run = await openRun(runOptions, disposers);
      return startRun(run, disposers, term);
    });
  }

  /** A record that has been replaced meanwhile was cancelled, and stays so. */
  #recordEnd(record: JobRecord, state: JobRecord['state'], note?: string): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      if (this.#jobs.get(record.name) !== record) return;
      await this.#save({ ...this.#withLatestRound(record), state, note });
      this.records.audit.record('ended', { job: record.name, state, note });
    });
  }

  #withLatestRound(record: JobRecord): JobRecord {
    const last = this.#current?.record === record && this.router.run?.last;
    return last ? { ...record, last: { round: last.round, metrics: last.metrics } } : record;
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

function parseJob(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw inputError('The job is not JSON.');
  }
}
