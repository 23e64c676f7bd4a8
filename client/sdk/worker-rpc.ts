import { CoveyError, unpackError } from '../../shared/errors.js';
import type { ClientOptions, Proposal } from './types.js';
import type { MessageFromWorker, StartWorker, WorkerCalls, WorkerEvent, WorkerHandle } from './worker-messages.js';

export interface WorkerListeners {
  onEvent(event: WorkerEvent): void;
  onProposal(proposal: Proposal): void;
  onText(completion: number, text: string): void;
}

/** Starts a worker, and turns messages to and from it into promises. Once the worker stops, every call rejects. */
export class WorkerRpc {
  stopped: CoveyError | undefined;
  readonly #worker: WorkerHandle;
  readonly #pendingCalls = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  #nextCallId = 0;

  constructor(start: StartWorker, options: ClientOptions, { onEvent, onProposal, onText }: WorkerListeners) {
    const receive = (message: MessageFromWorker) => {
      if (this.stopped) return;
      if ('emitted' in message) return onEvent(message.emitted);
      if ('proposal' in message) return onProposal(message.proposal);
      if ('completion' in message) return onText(message.completion, message.text);
      const call = this.#pendingCalls.get(message.id);
      this.#pendingCalls.delete(message.id);
      this.#worker.setBusy?.(this.#pendingCalls.size > 0);
      if (message.error) call?.reject(unpackError(message.error));
      else call?.resolve(message.value);
    };
    this.#worker = start(options, receive, (reason) => this.#stop(new CoveyError('failed', reason)));
  }

  call<Name extends keyof WorkerCalls>(
    call: Name,
    ...args: Parameters<WorkerCalls[Name]>
  ): Promise<Awaited<ReturnType<WorkerCalls[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.stopped) throw this.stopped;
      const id = this.#nextCallId++;
      this.#worker.post({ id, call, args });
      this.#pendingCalls.set(id, { resolve: resolve as (value: unknown) => void, reject });
      this.#worker.setBusy?.(true);
    });
  }

  onAppIdle(listener: () => void): (() => void) | undefined {
    return this.#worker.onAppIdle?.(listener);
  }

  /** Terminates the worker at once, which is safe because all its writes are atomic. */
  async close(): Promise<void> {
    this.#stop(new CoveyError('failed', 'The client was closed.'));
    await this.#worker.terminate();
  }

  #stop(error: CoveyError): void {
    this.stopped ??= error;
    for (const { reject } of this.#pendingCalls.values()) reject(this.stopped);
    this.#pendingCalls.clear();
  }
}
