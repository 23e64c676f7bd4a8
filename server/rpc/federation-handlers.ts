import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { findLayoutMismatch } from '../../datasets/schema.js';
import { type DataDescription, descriptionSchema } from '../../datasets/statistics.js';
import { getJobAdapter } from '../../domains/index.js';
import { CHUNK_BYTES, CLIENT_ID, NAME_RULE, PROTOCOL_VERSION } from '../../federation/wire.js';
import type * as wire from '../../protos/messages.js';
import { secureRandomHex } from '../../shared/digest.js';
import { toPrintable } from '../../shared/printable.js';
import type { AuditLog } from '../access/audit.js';
import type { Caller } from '../access/authenticator.js';
import type { SiteRegistry } from '../access/site-registry.js';
import type { Roster, StreamWriter } from '../run/roster.js';
import type { Run } from '../run/run.js';
import { StatusError } from '../transport/status-error.js';

export function checkProtocol(version: number): void {
  if (version === PROTOCOL_VERSION) return;
  const older = version < PROTOCOL_VERSION ? 'client' : 'server';
  throw new StatusError(
    'FAILED_PRECONDITION',
    `The server speaks protocol ${PROTOCOL_VERSION} and the client ${version}. Upgrade the ${older}.`,
  );
}

function parseDescription(json: string): DataDescription {
  try {
    return descriptionSchema.parse(JSON.parse(json));
  } catch {
    throw new StatusError('INVALID_ARGUMENT', 'The description of the data is missing or malformed.');
  }
}

/** What a run shares with the rest of its server. A simulation has neither. */
export interface AccessServices {
  readonly siteRegistry?: SiteRegistry;
  readonly audit?: AuditLog;
}

export function checkOwner(roster: Roster, client: string, caller: Caller): void {
  const owner = roster.getOwner(client);
  if (owner === undefined) throw new StatusError('ABORTED', 'Join before answering.');
  if (owner !== caller.owner) throw new StatusError('PERMISSION_DENIED', 'That client belongs to another key.');
}

/** An enrolled site speaks for itself alone, unless it is a relay, and nobody else speaks for it. */
export function checkNames(clients: readonly string[], { site }: Caller, siteRegistry?: SiteRegistry): void {
  if (clients.length === 0 || !clients.every((client) => CLIENT_ID.test(client)))
    throw new StatusError('INVALID_ARGUMENT', NAME_RULE);
  const foreignClient = clients.find((client) =>
    site && !site.relay ? client !== site.name : siteRegistry?.findByName(client),
  );
  if (foreignClient) throw new StatusError('PERMISSION_DENIED', `This key is not enrolled as "${foreignClient}".`);
}

export function checkGroup({ groups, clientIds }: wire.JoinRequest, { site }: Caller): void {
  if (site?.group && clientIds.some((client) => groups[client] !== site.group))
    throw new StatusError('PERMISSION_DENIED', `This site was invited to the group "${site.group}".`);
}

/** What each of one caller's calls means, whatever carries it. A stream's handler returns the function to call when that has ended. */
export interface FederationRpc {
  job(): Omit<wire.GetJobResponse, 'offerId' | 'moreJobs'>;
  decline(request: wire.DeclineRequest): object;
  join(request: wire.JoinRequest, writer: StreamWriter): () => void;
  heartbeat(request: wire.HeartbeatRequest): object;
  download(request: wire.DownloadRequest): Readable;
  upload(request: wire.UploadRequest): wire.UploadResponse | Promise<wire.UploadResponse>;
  submit(request: wire.SubmitRequest): Promise<wire.SubmitResponse>;
  relay(request: wire.RelayRequest, writer: StreamWriter<wire.RelayResponse>): () => void;
  forward(request: wire.ForwardRequest): object;
}

/** What they mean for a run. */
export class RunHandlers implements FederationRpc {
  readonly #run: Run;

  constructor(
    run: Run,
    private readonly caller: Caller,
    private readonly access: AccessServices,
  ) {
    this.#run = run;
  }

  job(): Omit<wire.GetJobResponse, 'offerId' | 'moreJobs'> {
    const {
      record: { id, job },
      checkpoints,
      pool,
      assetPaths,
    } = this.#run.options;
    const manifests = [...checkpoints].map(([name, { manifest }]) => [name, JSON.stringify(manifest)]);
    return {
      runId: id,
      jobJson: JSON.stringify(job),
      manifests: Object.fromEntries(manifests),
      assets: [...assetPaths.keys()],
      poolJson: pool ? JSON.stringify(pool) : '',
    };
  }

  /** It is no answer to an assignment: the site may yet mend what is wrong, and come back in time. */
  decline({ runId, reason: rawReason }: wire.DeclineRequest): object {
    const { record, emit } = this.#run.options;
    const client = this.caller.site?.name;
    const reason = toPrintable(rawReason);
    if (runId !== record.id) return {};
    this.access.audit?.record('declined', { site: client, run: runId, reason });
    emit({ event: 'declined', client, reason });
    return {};
  }

  join(request: wire.JoinRequest, writer: StreamWriter): () => void {
    const { roster, options } = this.#run;
    const { name, version } = options.checked.definition;
    checkProtocol(request.protocolVersion);
    if (request.runId !== options.record.id)
      throw new StatusError('ABORTED', 'The server has moved on to another run.');
    if (request.methodVersion !== version) {
      const older = request.methodVersion < version ? 'client' : 'server';
      throw new StatusError(
        'FAILED_PRECONDITION',
        `The server has version ${version} of "${name}" and the client ${request.methodVersion}. Upgrade the ${older}.`,
      );
    }
    const clients = [...new Set(request.clientIds)];
    checkNames(clients, this.caller, this.access.siteRegistry);
    if (!clients.every((client) => options.population?.clients.has(client) ?? true))
      throw new StatusError('PERMISSION_DENIED', 'This server belongs to a simulation, which takes no other clients.');
    const session = {
      ...writer,
      id: secureRandomHex(16),
      clients,
      groups: this.#checkGroups(request, clients),
      keyDigest: this.caller.owner,
      description: this.#checkData(request, clients),
    };
    roster.attach(session);
    this.#run.sendSnapshot(session);
    return () => roster.detach(session);
  }

  heartbeat({ sessionId }: wire.HeartbeatRequest): object {
    if (!this.#run.roster.heartbeat(sessionId)) throw new StatusError('NOT_FOUND', 'The session has ended.');
    return {};
  }

  /** A payload that is another client's looks like one that is not there. */
  download({ digest, offset }: wire.DownloadRequest): Readable {
    if (!Number.isSafeInteger(offset)) throw new StatusError('INVALID_ARGUMENT', 'The offset is out of range.');
    const asset = this.#run.options.assetPaths.get(digest);
    const chunks = asset
      ? createReadStream(asset, { start: offset, highWaterMark: CHUNK_BYTES })
      : this.#run.mayDownload(digest, this.caller.owner) && this.#run.spool.download(digest, offset);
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

  /** A relay's stream. */
  relay({ protocolVersion, runId }: wire.RelayRequest, writer: StreamWriter<wire.RelayResponse>): () => void {
    checkProtocol(protocolVersion);
    this.#checkRelay();
    if (runId !== this.#run.options.record.id)
      throw new StatusError('ABORTED', 'The server has moved on to another run.');
    return this.#run.links.open(this.caller.owner, writer);
  }

  forward(request: wire.ForwardRequest): object {
    return this.#run.links.forward(request, this.caller.owner, this);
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
    const groupNames = this.#run.options.checked.job.clients.groups?.map(({ name }) => name);
    if (groupNames && !clients.every((client) => groupNames.includes(groups[client])))
      throw new StatusError(
        'INVALID_ARGUMENT',
        `A client must name one of the job's groups: ${groupNames.join(', ')}.`,
      );
    if (groupNames) checkGroup(request, this.caller);
    return new Map(groupNames && clients.map((client) => [client, groups[client]]));
  }

  /** Until the schema is agreed, a site's features must match those of the sites that are already here. */
  #checkData({ descriptionJson }: wire.JoinRequest, clients: string[]): DataDescription | undefined {
    const { schema, roster, options } = this.#run;
    const { findMismatch } = getJobAdapter(options.checked.job);
    if (schema && !(findMismatch && descriptionJson)) return undefined;
    const description = parseDescription(descriptionJson);
    const needsStatistics = !schema && !options.checked.job.privacy.secureAggregation;
    if (description.statistics ? description.statistics.rows === 0 : needsStatistics)
      throw new StatusError('INVALID_ARGUMENT', 'The data has no rows.');
    const referenceDescription = this.#run.testDescription ?? roster.findOtherSession(clients)?.description;
    const problem = schema
      ? findMismatch?.(description, schema)
      : referenceDescription && findLayoutMismatch(description, referenceDescription);
    if (problem) throw new StatusError('INVALID_ARGUMENT', `This client's data does not fit the run: ${problem}.`);
    return description;
  }
}
