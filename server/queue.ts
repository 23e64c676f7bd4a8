import { join } from 'node:path';
import type { Plugin } from '../methods/contract.js';
import { checkJob } from '../methods/registry.js';
import type * as wire from '../protos/messages.js';
import { inputError, messageOf } from '../shared/errors.js';
import { onAbort, Turns } from '../shared/turns.js';
import { CLIENT_ID, NAME_RULE } from '../shared/wire.js';
import type { Jobs } from './admin.js';
import type { ServerEvent } from './events.js';
import { Cancelled, statusOf, Waiting } from './job-status.js';
import type { Reception } from './reception.js';
import { type Finished, openSitting, type Sitting, type SittingOptions } from './sitting.js';
import type { Records } from './station.js';
import type { JobRecord } from './storage/storage.js';

export type QueueEvent =
  | ServerEvent
  | { event: 'began'; job: string; rounds: number; sitting: Sitting }
  | { event: 'finished'; job: string; finished: Finished }
  | { event: 'failed' | 'cancelled'; job: string; reason: string };

export interface QueueOptions extends Omit<SittingOptions, 'job' | 'simulation' | 'onEvent'> {
  /** A job can name only these, and the built-in methods. */
  readonly plugins?: readonly Plugin[];
  onEvent?(event: QueueEvent): void;
}

/**
 * Runs the jobs that are submitted, one at a time, each in a folder of its own. After a restart it goes on with the one
 * it had.
 */
export class JobQueue implements Jobs {
  /** By name. */
  readonly #jobs: Map<string, JobRecord>;
  readonly #turns = new Turns();
  #current: { record: JobRecord; cancel: AbortController; waiting: Waiting } | undefined;
  #wake = () => {};

  constructor(
    private readonly options: QueueOptions,
    private readonly records: Records,
    private readonly reception: Reception,
    stored: readonly JobRecord[],
  ) {
    this.#jobs = new Map(stored.map((job) => [job.name, job]));
  }

  submit({ name, jobJson }: wire.SubmitJobRequest): Promise<wire.SubmitJobResponse> {
    return this.#turns.take(async () => {
      if (!CLIENT_ID.test(name)) throw inputError(NAME_RULE);
      const namesake = this.#inOrder().find((each) => each.name.toLowerCase() === name.toLowerCase());
      if (namesake && namesake.name !== name)
        throw inputError(`There is a job "${namesake.name}", and names must differ by more than case.`);
      if (namesake?.state === 'queued')
        throw inputError(`"${name}" has been submitted and has not ended. Wait for it, or cancel it.`);
      const { job } = await checkJob(parseJob(jobJson), this.options.plugins);
      const ahead = this.#queued().length;
      await this.#save({
        name,
        job,
        last: namesake?.last,
        order: (this.#inOrder().at(-1)?.order ?? 0) + 1,
        state: 'queued',
      });
      this.records.audit.record('submitted', { job: name, method: job.method.name, privacy: job.privacy });
      this.#wake();
      return { ahead };
    });
  }

  cancel({ name }: wire.CancelJobRequest): Promise<wire.CancelJobResponse> {
    return this.#turns.take(async () => {
      const record = this.#queued().find((each) => !name || each.name === name);
      if (!record) throw inputError(name ? `No job named "${name}" is queued or running.` : 'No job is running.');
      await this.#save({ ...this.#upToDate(record), state: 'cancelled' });
      this.records.audit.record('cancelled', { job: record.name });
      if (this.#current?.record === record) this.#current.cancel.abort(new Cancelled());
      else this.options.onEvent?.({ event: 'cancelled', job: record.name, reason: new Cancelled().message });
      return { name: record.name };
    });
  }

  async list(): Promise<wire.ListJobsResponse> {
    const { record: running, waiting } = this.#current ?? {};
    return {
      jobs: this.#inOrder().map((record) =>
        record === running
          ? statusOf({ ...this.#upToDate(record), note: waiting?.note }, 'running')
          : statusOf(record, record.state),
      ),
    };
  }

  /**
   * Resolves once `closing` has aborted. Rejects if a job's end cannot be stored, since the job would otherwise run
   * again and again.
   */
  async work(closing: AbortSignal): Promise<void> {
    const stopListening = onAbort(closing, () => this.#wake());
    while (!closing.aborted) {
      const [next] = this.#queued();
      if (next) await this.#run(next, closing);
      else
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
    }
    stopListening();
  }

  async #run(record: JobRecord, closing: AbortSignal): Promise<void> {
    const { plugins, onEvent } = this.options;
    const { name: job } = record;
    const cancel = new AbortController();
    const waiting = new Waiting(onEvent);
    this.#current = { record, cancel, waiting };
    let sitting: Sitting | undefined;
    let stopListening = () => {};
    try {
      const checked = await checkJob(record.job, plugins);
      const opened = await openSitting({
        ...this.options,
        job: checked,
        out: this.#folderOf(record),
        storedAs: job,
        onEvent: waiting.onEvent,
      });
      sitting = opened;
      onAbort(cancel.signal, () => opened.fail(cancel.signal.reason));
      stopListening = onAbort(closing, () => void opened.close());
      this.reception.serve(opened.run);
      onEvent?.({ event: 'began', job, rounds: checked.job.rounds, sitting: opened });
      const finished = await opened.finished;
      await this.#end(record, 'finished', finished.endedEarly);
      onEvent?.({ event: 'finished', job, finished });
    } catch (error) {
      if (closing.aborted) return;
      onEvent?.({ event: cancel.signal.aborted ? 'cancelled' : 'failed', job, reason: messageOf(error) });
      await this.#end(record, 'failed', messageOf(error));
    } finally {
      this.#current = undefined;
      await sitting?.drain();
      stopListening();
      this.reception.serve(undefined);
    }
  }

  /** A record that has been replaced meanwhile was cancelled, and stays so. */
  #end(record: JobRecord, state: JobRecord['state'], note?: string): Promise<void> {
    return this.#turns.take(async () => {
      if (this.#jobs.get(record.name) !== record) return;
      await this.#save({ ...this.#upToDate(record), state, note });
      this.records.audit.record('ended', { job: record.name, state, note });
    });
  }

  #upToDate(record: JobRecord): JobRecord {
    const last = this.#current?.record === record && this.reception.run?.last;
    return last ? { ...record, last: { round: last.round, metrics: last.metrics } } : record;
  }

  async #save(record: JobRecord): Promise<void> {
    await this.records.store.saveJob(record);
    this.#jobs.set(record.name, record);
  }

  #inOrder(): JobRecord[] {
    return [...this.#jobs.values()].sort((a, b) => a.order - b.order);
  }

  #queued(): JobRecord[] {
    return this.#inOrder().filter(({ state }) => state === 'queued');
  }

  #folderOf({ name }: JobRecord): string {
    return join(this.options.out, 'jobs', name);
  }
}

function parseJob(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw inputError('The job is not JSON.');
  }
}
