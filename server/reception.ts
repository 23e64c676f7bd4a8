import type * as wire from '../protos/messages.js';
import { secretHex } from '../shared/digest.js';
import { pause } from '../shared/turns.js';
import type { Caller } from './access/gate.js';
import { checkProtocol, Handlers, type Neighbours } from './handlers.js';
import { Rejection } from './rejection.js';
import type { Run } from './run.js';

/** How long a call for a job waits for one. It is well within a client's patience. */
const WAIT_MS = 10_000;

/** Leads callers to the run that the server is serving, if there is one. */
export class Reception {
  #offer: { id: string; run: Run } | undefined;
  /** Of the calls that wait for a job. */
  readonly #waiting = new Set<AbortController>();

  constructor(
    private readonly moreJobs: boolean,
    private readonly neighbours: Neighbours,
  ) {}

  get run(): Run | undefined {
    return this.#offer?.run;
  }

  serve(run: Run | undefined): void {
    for (const session of this.run?.roster.sessions ?? []) session.close();
    this.#offer = run && { id: secretHex(8), run };
    for (const call of this.#waiting) call.abort();
  }

  /** Resolves when there may be a job that the client has not had, with whether that took any waiting. */
  async waited({ protocolVersion, after, wait }: wire.GetJobRequest): Promise<boolean> {
    checkProtocol(protocolVersion);
    if (!wait || (this.#offer && this.#offer.id !== after)) return false;
    const call = new AbortController();
    this.#waiting.add(call);
    await pause(WAIT_MS, call.signal);
    this.#waiting.delete(call);
    return true;
  }

  offerAfter(after: string, caller: Caller): Partial<wire.GetJobResponse> {
    const { moreJobs } = this;
    if (!this.#offer || this.#offer.id === after) return { moreJobs };
    return { ...this.handlersFor(caller).job(), offerId: this.#offer.id, moreJobs };
  }

  handlersFor(caller: Caller): Handlers {
    if (!this.run) throw new Rejection('ABORTED', 'The server is between jobs.');
    return new Handlers(this.run, caller, this.neighbours);
  }
}
