import type * as wire from '../protos/messages.js';
import { secretHex } from '../shared/digest.js';
import { pause } from '../shared/turns.js';
import type { Caller } from './access/gate.js';
import { checkProtocol, Handlers, type Handling, type Neighbours } from './handlers.js';
import { Rejection } from './rejection.js';
import type { Roster } from './roster.js';
import type { Run } from './run.js';

/** How long a call for a job waits for one. It is well within a client's patience. */
const WAIT_MS = 10_000;

/** A run, or a relay's part in one. */
export interface Hosting {
  readonly run?: Run;
  readonly roster: Roster;
  handlersFor(caller: Caller, neighbours: Neighbours): Handling;
  shutOut(site: string, reason: string): void;
  /** Ends every stream. */
  dismiss(): void;
}

const hostingOf = (run: Run): Hosting => ({
  run,
  roster: run.roster,
  handlersFor: (caller, neighbours) => new Handlers(run, caller, neighbours),
  shutOut: (site, reason) => run.shutOut(site, reason),
  dismiss() {
    run.links.close();
    for (const session of run.roster.sessions) session.close();
  },
});

/** Leads callers to the run that the server is serving, if there is one. */
export class Reception {
  #offer: { id: string; hosting: Hosting } | undefined;
  /** Of the calls that wait for a job. */
  readonly #waiting = new Set<AbortController>();

  constructor(
    private readonly moreJobs: boolean,
    private readonly neighbours: Neighbours,
  ) {}

  get hosting(): Hosting | undefined {
    return this.#offer?.hosting;
  }

  get run(): Run | undefined {
    return this.hosting?.run;
  }

  serve(run: Run | undefined): void {
    this.host(run && hostingOf(run), secretHex(8));
  }

  host(hosting: Hosting | undefined, offerId: string): void {
    this.hosting?.dismiss();
    this.#offer = hosting && { id: offerId, hosting };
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
    return { moreJobs, ...this.handlersFor(caller).job(), offerId: this.#offer.id };
  }

  handlersFor(caller: Caller): Handling {
    if (!this.hosting) throw new Rejection('ABORTED', 'The server is between jobs.');
    return this.hosting.handlersFor(caller, this.neighbours);
  }
}
