import { CoveyError, unpackError } from '../../shared/errors.js';
import type { Calls, Emitted, FromWorker, StartWorker, Worker } from './messages.js';
import type { ClientOptions, Proposal } from './types.js';

export interface Listeners {
  onEvent(event: Emitted): void;
  onProposal(proposal: Proposal): void;
}

/** Calls on one worker, for as long as it lives. */
export class Line {
  stopped: CoveyError | undefined;
  readonly #worker: Worker;
  readonly #open = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  #calls = 0;

  constructor(start: StartWorker, options: ClientOptions, { onEvent, onProposal }: Listeners) {
    const receive = (message: FromWorker) => {
      if (this.stopped) return;
      if ('emitted' in message) return onEvent(message.emitted);
      if ('proposal' in message) return onProposal(message.proposal);
      const call = this.#open.get(message.id);
      this.#open.delete(message.id);
      this.#worker.setBusy?.(this.#open.size > 0);
      if (message.error) call?.reject(unpackError(message.error));
      else call?.resolve(message.value);
    };
    this.#worker = start(options, receive, (why) => this.#stop(new CoveyError('failed', why)));
  }

  call<Name extends keyof Calls>(
    call: Name,
    ...args: Parameters<Calls[Name]>
  ): Promise<Awaited<ReturnType<Calls[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.stopped) throw this.stopped;
      const id = this.#calls++;
      this.#worker.post({ id, call, args });
      this.#open.set(id, { resolve: resolve as (value: unknown) => void, reject });
      this.#worker.setBusy?.(true);
    });
  }

  /** All that a worker stores is atomic, so it need not finish anything. */
  async close(): Promise<void> {
    this.#stop(new CoveyError('failed', 'The client was closed.'));
    await this.#worker.terminate();
  }

  #stop(error: CoveyError): void {
    this.stopped ??= error;
    for (const { reject } of this.#open.values()) reject(this.stopped);
    this.#open.clear();
  }
}
