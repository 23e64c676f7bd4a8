import type { Readable } from 'node:stream';
import { getJobAdapter } from '../../domains/index.js';
import { CLIENT_ID } from '../../federation/wire.js';
import type * as wire from '../../protos/messages.js';
import { secureRandomHex } from '../../shared/digest.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { toPrintable } from '../../shared/printable.js';
import type { Caller } from '../access/authenticator.js';
import type { StreamWriter } from '../run/client-roster.js';
import type { Run } from '../run/run.js';
import { StatusError } from '../transport/status-error.js';
import { checkData } from './data-checks.js';
import type { AccessServices, FederationRpc, JobOffer } from './federation-rpc.js';
import { buildJobOffer, buildModelOffer, streamModel } from './model-offer.js';
import { checkGroup, checkNames, checkOwner, checkProtocol } from './request-checks.js';

/** The federation service of a run, for one authenticated caller. */
export class FederationHandlers implements FederationRpc {
  readonly #run: Run;

  constructor(
    run: Run,
    private readonly caller: Caller,
    private readonly access: AccessServices,
  ) {
    this.#run = run;
  }

  getJob(): JobOffer {
    return buildJobOffer(this.#run);
  }

  getModel({ runId }: wire.GetModelRequest) {
    return streamModel(runId === this.#run.record.id ? buildModelOffer(this.#run) : undefined);
  }

  /** Declining a job does not answer an assignment: the site may yet mend what is wrong, and come back in time. */
  decline({ runId, clientId, reason: rawReason }: wire.DeclineRequest): object {
    const { record, declinedSites, emit } = this.#run;
    const client = this.caller.site?.name ?? (CLIENT_ID.test(clientId) ? clientId : undefined);
    const reason = toPrintable(rawReason);
    if (runId !== record.id) return {};
    this.access.audit?.record('declined', { site: client, run: runId, reason });
    declinedSites.record(this.caller.owner, client, reason);
    emit({ event: 'declined', client, reason });
    void this.#run.settings.defaultsFallback?.dismiss(this.#run, this.caller.owner);
    return {};
  }

  join(request: wire.JoinRequest, writer: StreamWriter): () => void {
    const { roster, inputs } = this.#run;
    const { simulation } = this.#run.settings;
    const { name, version } = inputs.resolved.definition;
    checkProtocol(request.protocolVersion);
    this.#checkRunId(request.runId);
    if (request.methodVersion !== version && !getJobAdapter(this.#run.job).isRunBySites) {
      const older = request.methodVersion < version ? 'client' : 'server';
      throw new StatusError(
        'FAILED_PRECONDITION',
        `The server has version ${version} of "${name}" and the client ${request.methodVersion}. Upgrade the ${older}.`,
      );
    }
    const clients = [...new Set(request.clientIds)];
    checkNames(clients, this.caller, this.access.siteRegistry);
    if (simulation && !clients.every((client) => simulation.clients.has(client)))
      throw new StatusError('PERMISSION_DENIED', 'This server belongs to a simulation, which takes no other clients.');
    const groups = this.#checkGroups(request, clients);
    const { description, layout, tensors } = checkData(this.#run, request, clients);
    const session = {
      ...writer,
      id: secureRandomHex(16),
      clients,
      groups,
      keyDigest: this.caller.owner,
      description,
      tensors,
    };
    // A simulation's workers share a key, and take over each other's clients.
    roster.attach(session, { exclusive: !simulation });
    this.#run.declinedSites.clear(this.caller.owner);
    if (clients.length === 1 && !simulation)
      this.#run.reports.recordJoin(clients[0], request, this.caller.site?.publicKey);
    this.#run.sendSnapshot(session);
    if (layout) this.#run.siteLayouts.add(layout, session);
    return () => {
      roster.detach(session);
      if (layout) this.#run.siteLayouts.remove(layout, session);
    };
  }

  heartbeat({ sessionId, report, progress }: wire.HeartbeatRequest): object {
    const session = this.#run.roster.heartbeat(sessionId);
    if (!session) throw new StatusError('NOT_FOUND', 'The session has ended.');
    if (report) this.#run.reports.update(session.clients[0], report);
    this.#run.progress.update(session.clients, progress);
    return {};
  }

  /** A payload that is another client's looks like one that is not there. */
  download({ digest, offset }: wire.DownloadRequest): Readable {
    if (!Number.isSafeInteger(offset)) throw new StatusError('INVALID_ARGUMENT', 'The offset is out of range.');
    const asset = this.#run.inputs.offeredAssets.get(digest);
    if (asset) return new AssetFolder().stream(asset, offset);
    const chunks = this.#run.mayDownload(digest, this.caller.owner) && this.#run.spool.download(digest, offset);
    if (!chunks) throw new StatusError('NOT_FOUND', 'The round that needed this payload is over.');
    return chunks;
  }

  upload(request: wire.UploadRequest): wire.UploadResponse {
    checkOwner(this.#run.roster, request.clientId, this.caller);
    if (request.summands > 0) this.#checkRelay();
    return this.#run.receiver.upload(request);
  }

  submit(request: wire.SubmitRequest): Promise<wire.SubmitResponse> {
    for (const { clientId } of [request, ...request.summands]) checkOwner(this.#run.roster, clientId, this.caller);
    if (request.summands.length > 0) this.#checkRelay();
    return this.#run.receiver.submit(request);
  }

  relay({ protocolVersion, runId }: wire.RelayRequest, writer: StreamWriter<wire.RelayResponse>): () => void {
    checkProtocol(protocolVersion);
    this.#checkRelay();
    this.#checkRunId(runId);
    return this.#run.relayLinks.open(this.caller.owner, writer);
  }

  forward(request: wire.ForwardRequest): object {
    return this.#run.relayLinks.forward(request, this.caller.owner, this);
  }

  #checkRunId(runId: string): void {
    if (runId !== this.#run.record.id) throw new StatusError('ABORTED', 'The server has moved on to another run.');
  }

  #checkRelay(): void {
    if (this.caller.site && !this.caller.site.relay)
      throw new StatusError(
        'PERMISSION_DENIED',
        'This invitation is not for a relay. The operator makes one with "covey invite --relay".',
      );
  }

  #checkGroups(request: wire.JoinRequest, clients: string[]): Map<string, string> {
    const { groups } = request;
    const groupNames = this.#run.job.clients.groups?.map(({ name }) => name);
    if (groupNames && !clients.every((client) => groupNames.includes(groups[client])))
      throw new StatusError(
        'INVALID_ARGUMENT',
        `A client must name one of the job's groups: ${groupNames.join(', ')}.`,
      );
    if (groupNames) checkGroup(request, this.caller);
    return new Map(groupNames && clients.map((client) => [client, groups[client]]));
  }
}
