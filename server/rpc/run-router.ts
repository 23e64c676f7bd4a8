import type * as wire from '../../protos/messages.js';
import { sleep } from '../../shared/async/abort.js';
import { secureRandomHex } from '../../shared/digest.js';
import type { Caller } from '../access/authenticator.js';
import type { ClientRoster } from '../run/client-roster.js';
import type { Run } from '../run/run.js';
import { StatusError } from '../transport/status-error.js';
import { FederationHandlers } from './federation-handlers.js';
import type { AccessServices, FederationRpc } from './federation-rpc.js';
import { type ModelOffer, streamModel } from './model-offer.js';
import { checkProtocol } from './request-checks.js';
import { WaitingCallers } from './waiting-callers.js';

/** How long GetJob waits for a new job. It is well within a client's timeout. */
const LONG_POLL_MS = 10_000;

/** What serves the clients' calls: a run on a server, or its stand-in on a relay. */
export interface RunService {
  readonly run?: Run;
  readonly roster: ClientRoster;
  createHandlers(caller: Caller, access: AccessServices): FederationRpc;
  evict(site: string, reason: string): void;
  /** Ends every stream. */
  closeSessions(): void;
}

const createRunService = (run: Run): RunService => ({
  run,
  roster: run.roster,
  createHandlers: (caller, access) => new FederationHandlers(run, caller, access),
  evict: (site, reason) => run.evict(site, reason),
  closeSessions: () => run.closeSessions(),
});

export interface RunRouterOptions {
  /** Whether clients should stay for another job once a run has ended. */
  readonly moreJobs: boolean;
  readonly access?: AccessServices;
  /** Finds the model of a run that the server has moved on from. */
  findFinalModel?(runId: string, owner: string): Promise<ModelOffer | undefined>;
}

/** Leads callers to the run that the server is serving, if there is one. */
export class RunRouter {
  readonly waitingCallers = new WaitingCallers(1.5 * LONG_POLL_MS);
  #offer: { id: string; service: RunService } | undefined;
  /** Each wakes one GetJob call that waits for a new job. */
  readonly #longPolls = new Set<AbortController>();

  constructor(private readonly options: RunRouterOptions) {}

  get service(): RunService | undefined {
    return this.#offer?.service;
  }

  get run(): Run | undefined {
    return this.service?.run;
  }

  setRun(run: Run | undefined): void {
    this.setService(run && createRunService(run), secureRandomHex(8));
  }

  setService(service: RunService | undefined, offerId: string): void {
    this.service?.closeSessions();
    this.#offer = service && { id: offerId, service };
    for (const call of this.#longPolls) call.abort();
  }

  /** Resolves when there may be a job that the client has not had, with whether that took any waiting. */
  async waitForJob({ protocolVersion, after, wait }: wire.GetJobRequest, caller: Caller): Promise<boolean> {
    checkProtocol(protocolVersion);
    if (!wait || (this.#offer && this.#offer.id !== after)) return false;
    this.waitingCallers.add(caller);
    const call = new AbortController();
    this.#longPolls.add(call);
    await sleep(LONG_POLL_MS, call.signal);
    this.#longPolls.delete(call);
    return true;
  }

  /** Leaves the job out if there is none, or if it is the offer `after`, which the client has had. */
  async getJobOffer(
    { after, hasRevisedDefaults }: wire.GetJobRequest,
    caller: Caller,
  ): Promise<Partial<wire.GetJobResponse>> {
    const { moreJobs } = this.options;
    if (!hasRevisedDefaults && this.#offer?.id !== after)
      await this.run?.settings.defaultsFallback?.admit(this.run, caller.owner);
    if (!this.#offer || this.#offer.id === after) return { moreJobs };
    this.waitingCallers.remove(caller);
    return { moreJobs, ...this.createHandlers(caller).getJob(), offerId: this.#offer.id };
  }

  getModel(request: wire.GetModelRequest, caller: Caller): ReturnType<FederationRpc['getModel']> {
    const { findFinalModel } = this.options;
    if (findFinalModel && request.runId !== this.run?.record.id)
      return streamModel(findFinalModel(request.runId, caller.owner));
    return this.createHandlers(caller).getModel(request);
  }

  createHandlers(caller: Caller): FederationRpc {
    if (!this.service) throw new StatusError('ABORTED', 'The server is between jobs.');
    return this.service.createHandlers(caller, this.options.access ?? {});
  }
}
