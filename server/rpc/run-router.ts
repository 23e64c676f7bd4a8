import type * as wire from '../../protos/messages.js';
import { sleep } from '../../shared/async/abort.js';
import { secureRandomHex } from '../../shared/digest.js';
import type { Caller } from '../access/authenticator.js';
import type { Roster } from '../run/roster.js';
import type { Run } from '../run/run.js';
import { StatusError } from '../transport/status-error.js';
import { type AccessServices, checkProtocol, type FederationRpc, RunHandlers } from './federation-handlers.js';

/** How long a call for a job waits for one. It is well within a client's patience. */
const LONG_POLL_MS = 10_000;

/** A run, or a relay's part in one. */
export interface RunService {
  readonly run?: Run;
  readonly roster: Roster;
  createHandlers(caller: Caller, access: AccessServices): FederationRpc;
  evict(site: string, reason: string): void;
  /** Ends every stream. */
  closeSessions(): void;
}

const createRunService = (run: Run): RunService => ({
  run,
  roster: run.roster,
  createHandlers: (caller, access) => new RunHandlers(run, caller, access),
  evict: (site, reason) => run.evict(site, reason),
  closeSessions() {
    run.links.close();
    for (const session of run.roster.sessions) session.close();
  },
});

/** Leads callers to the run that the server is serving, if there is one. */
export class RunRouter {
  #offer: { id: string; hosting: RunService } | undefined;
  /** Of the calls that wait for a job. */
  readonly #longPolls = new Set<AbortController>();

  constructor(
    private readonly moreJobs: boolean,
    private readonly access: AccessServices,
  ) {}

  get service(): RunService | undefined {
    return this.#offer?.hosting;
  }

  get run(): Run | undefined {
    return this.service?.run;
  }

  setRun(run: Run | undefined): void {
    this.setService(run && createRunService(run), secureRandomHex(8));
  }

  setService(hosting: RunService | undefined, offerId: string): void {
    this.service?.closeSessions();
    this.#offer = hosting && { id: offerId, hosting };
    for (const call of this.#longPolls) call.abort();
  }

  /** Resolves when there may be a job that the client has not had, with whether that took any waiting. */
  async waitForJob({ protocolVersion, after, wait }: wire.GetJobRequest): Promise<boolean> {
    checkProtocol(protocolVersion);
    if (!wait || (this.#offer && this.#offer.id !== after)) return false;
    const call = new AbortController();
    this.#longPolls.add(call);
    await sleep(LONG_POLL_MS, call.signal);
    this.#longPolls.delete(call);
    return true;
  }

  getJobOffer(after: string, caller: Caller): Partial<wire.GetJobResponse> {
    const { moreJobs } = this;
    if (!this.#offer || this.#offer.id === after) return { moreJobs };
    return { moreJobs, ...this.createHandlers(caller).job(), offerId: this.#offer.id };
  }

  createHandlers(caller: Caller): FederationRpc {
    if (!this.service) throw new StatusError('ABORTED', 'The server is between jobs.');
    return this.service.createHandlers(caller, this.access);
  }
}
