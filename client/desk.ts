import type { Engine } from '../kernels/engine.js';
import type { Instance } from '../methods/instance.js';
import type { Assignment, Payload, Settlement } from '../protos/messages.js';
import { CoveyError, isMachineFault, messageOf } from '../shared/errors.js';
import { printable } from '../shared/printable.js';
import { Turns } from '../shared/turns.js';
import { roundOf } from '../shared/wire.js';
import type { Means, Participant } from './participant.js';
import { type Answer, Transfers } from './transfers.js';
import { Gone, type Transport } from './transport.js';

export type TaskEvent = { client: string; round: number; task: string } & (
  | { event: 'started' }
  | { event: 'accepted' | 'late'; seconds: number }
  | { event: 'refused'; reason: string }
  | { event: 'warning'; message: string }
);

export interface DeskOptions {
  readonly engine: Engine;
  /** Sends a handler's error to the server. By default it stays here, since it may quote data. */
  readonly shareErrors?: boolean;
  onEvent?(event: TaskEvent): void;
}

/** Works out the answer to one assignment. */
export type Perform = (request: Uint8Array, means: Means) => Promise<Answer>;

/** A connection, and whether it has been given up. */
export interface Link {
  readonly transport: Transport;
  readonly lost: () => boolean;
  /** Gives it up, because of this error. */
  drop(error: unknown): void;
}

/**
 * Works through assignments one at a time, for all the clients of a process. It outlives connections: training goes on
 * when one is lost, and when the server repeats the assignment on the next, the reply is ready.
 */
export class Desk {
  readonly transfers = new Transfers();
  readonly #turns = new Turns();
  readonly #jobs = new Set<{ assignment: Assignment; cancel: AbortController }>();
  /** The answer that is on its way while the next client works. */
  #delivery: { of?: Participant; done?: Promise<void> } = {};
  /** By assignment, the replies that have had no verdict. */
  readonly #unsent = new Map<string, Answer>();

  constructor(private readonly options: DeskOptions) {}

  assign(link: Link, participant: Participant, assignment: Assignment, perform: Perform): void {
    const job = { assignment, cancel: new AbortController() };
    const { signal } = job.cancel;
    const fail = (error: unknown) => {
      if (!signal.aborted && !(error instanceof Gone)) link.drop(error);
    };
    const end = () => void this.#jobs.delete(job);
    this.#jobs.add(job);
    void this.#turns.take(async () => {
      if (this.#delivery.of === participant) await this.#delivery.done;
      if (link.lost() || signal.aborted) return end();
      const deliver = await this.#work(link.transport, participant, assignment, perform, signal).catch(fail);
      if (!deliver) return end();
      await this.#delivery.done;
      this.#delivery = { of: participant, done: deliver().catch(fail).finally(end) };
    });
  }

  /** Stops work on the assignments that `which` picks, at their next step. */
  cancel(which: (assignment: Assignment) => boolean): void {
    for (const { assignment, cancel } of this.#jobs) if (which(assignment)) cancel.abort();
  }

  settle(
    link: Link,
    instance: Instance | undefined,
    participants: ReadonlyMap<string, Participant>,
    { round, stateIds, openAssignmentIds: open }: Settlement,
  ): void {
    this.cancel(
      (assignment) =>
        assignment.round <= round && Object.hasOwn(stateIds, assignment.clientId) && !open.includes(assignment.id),
    );
    const forget = async () => {
      await this.#delivery.done;
      for (const id of this.#unsent.keys()) if (roundOf(id) <= round) this.#unsent.delete(id);
      for (const [id, stateId] of Object.entries(stateIds))
        await participants.get(id)?.settle(instance, round, stateId, open);
    };
    this.#turns.take(forget).catch(link.drop);
  }

  /** Cancels all work, and waits until it has stopped. */
  async clear(): Promise<void> {
    this.cancel(() => true);
    await this.#turns.idle();
    await this.#delivery.done;
  }

  /** Returns the function that delivers the answer. */
  async #work(
    transport: Transport,
    participant: Participant,
    assignment: Assignment,
    perform: Perform,
    signal: AbortSignal,
  ) {
    const { engine, shareErrors, onEvent } = this.options;
    const about = { client: participant.id, round: assignment.round, task: printable(assignment.task) };
    const started = performance.now();
    let answer: Answer | undefined =
      this.#unsent.get(assignment.id) ?? (await participant.ledger.answer(assignment.id));
    if (!answer) {
      if (!assignment.stage) onEvent?.({ ...about, event: 'started' });
      const request = await this.transfers.fetch(transport, assignment.request as Payload, signal);
      const warn = (message: string) => onEvent?.({ ...about, event: 'warning', message });
      answer = await perform(request, { engine, signal, warn }).catch((error) => {
        signal.throwIfAborted();
        // An answer is final, and this one can be given once the machine is well.
        if (isMachineFault(error)) throw error;
        onEvent?.({ ...about, event: 'refused', reason: messageOf(error) });
        // A payload error names fields and tensors only.
        const harmless = error instanceof CoveyError && error.code === 'payload';
        return {
          failure:
            shareErrors || harmless ? messageOf(error) : 'the task failed on the client, whose own output says why',
        };
      });
    }
    if ('reply' in answer) this.#unsent.set(assignment.id, answer);
    return async () => {
      const { verdict, reason } = await this.transfers.deliver(transport, assignment, answer, signal);
      this.#unsent.delete(assignment.id);
      if ('failure' in answer) return;
      const seconds = (performance.now() - started) / 1000;
      if (verdict === 'VERDICT_REFUSED') onEvent?.({ ...about, event: 'refused', reason: printable(reason) });
      else if (!assignment.stage)
        onEvent?.({ ...about, event: verdict === 'VERDICT_ACCEPTED' ? 'accepted' : 'late', seconds });
    };
  }
}
