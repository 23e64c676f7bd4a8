import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { layoutMismatch, mismatch } from '../datasets/schema.js';
import { type Description, descriptionSchema } from '../datasets/statistics.js';
import type * as wire from '../protos/messages.js';
import { secretHex } from '../shared/digest.js';
import { printable } from '../shared/printable.js';
import { CHUNK_BYTES, CLIENT_ID, NAME_RULE, PROTOCOL_VERSION } from '../shared/wire.js';
import type { AuditLog } from './access/audit.js';
import type { Directory } from './access/directory.js';
import type { Caller } from './access/gate.js';
import { Rejection } from './rejection.js';
import type { Outlet, Roster } from './roster.js';
import type { Run } from './run.js';

export function checkProtocol(version: number): void {
  if (version === PROTOCOL_VERSION) return;
  const older = version < PROTOCOL_VERSION ? 'client' : 'server';
  throw new Rejection(
    'FAILED_PRECONDITION',
    `The server speaks protocol ${PROTOCOL_VERSION} and the client ${version}. Upgrade the ${older}.`,
  );
}

function parseDescription(json: string): Description {
  try {
    return descriptionSchema.parse(JSON.parse(json));
  } catch {
    throw new Rejection('INVALID_ARGUMENT', 'The description of the data is missing or malformed.');
  }
}

/** What a run shares with the rest of its server. A simulation has neither. */
export interface Neighbours {
  readonly directory?: Directory;
  readonly audit?: AuditLog;
}

export function checkOwner(roster: Roster, client: string, caller: Caller): void {
  const owner = roster.keyOf(client);
  if (owner === undefined) throw new Rejection('ABORTED', 'Join before answering.');
  if (owner !== caller.owner) throw new Rejection('PERMISSION_DENIED', 'That client belongs to another key.');
}

/** An enrolled site speaks for itself alone, unless it is a relay, and nobody else speaks for it. */
export function checkNames(clients: readonly string[], { site }: Caller, directory?: Directory): void {
  if (clients.length === 0 || !clients.every((client) => CLIENT_ID.test(client)))
    throw new Rejection('INVALID_ARGUMENT', NAME_RULE);
  const other = clients.find((client) => (site && !site.relay ? client !== site.name : directory?.named(client)));
  if (other) throw new Rejection('PERMISSION_DENIED', `This key is not enrolled as "${other}".`);
}

export function checkGroup({ groups, clientIds }: wire.JoinRequest, { site }: Caller): void {
  if (site?.group && clientIds.some((client) => groups[client] !== site.group))
    throw new Rejection('PERMISSION_DENIED', `This site was invited to the group "${site.group}".`);
}

/** What each of one caller's calls means, whatever carries it. A stream's handler returns the function to call when that has ended. */
export interface Handling {
  job(): Omit<wire.GetJobResponse, 'offerId' | 'moreJobs'>;
  decline(request: wire.DeclineRequest): object;
  join(request: wire.JoinRequest, outlet: Outlet): () => void;
  heartbeat(request: wire.HeartbeatRequest): object;
  download(request: wire.DownloadRequest): Readable;
  upload(request: wire.UploadRequest): wire.UploadResponse | Promise<wire.UploadResponse>;
  submit(request: wire.SubmitRequest): Promise<wire.SubmitResponse>;
  relay(request: wire.RelayRequest, outlet: Outlet<wire.RelayResponse>): () => void;
  forward(request: wire.ForwardRequest): object;
}

/** What they mean for a run. */
export class Handlers implements Handling {
  readonly #run: Run;

  constructor(
    run: Run,
    private readonly caller: Caller,
    private readonly neighbours: Neighbours,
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
  decline({ runId, reason: said }: wire.DeclineRequest): object {
    const { record, emit } = this.#run.options;
    const client = this.caller.site?.name;
    const reason = printable(said);
    if (runId !== record.id) return {};
    this.neighbours.audit?.record('declined', { site: client, run: runId, reason });
    emit({ event: 'declined', client, reason });
    return {};
  }

  join(request: wire.JoinRequest, stream: Outlet): () => void {
    const { roster, options } = this.#run;
    const { name, version } = options.checked.definition;
    checkProtocol(request.protocolVersion);
    if (request.runId !== options.record.id) throw new Rejection('ABORTED', 'The server has moved on to another run.');
    if (request.methodVersion !== version) {
      const older = request.methodVersion < version ? 'client' : 'server';
      throw new Rejection(
        'FAILED_PRECONDITION',
        `The server has version ${version} of "${name}" and the client ${request.methodVersion}. Upgrade the ${older}.`,
      );
    }
    const clients = [...new Set(request.clientIds)];
    checkNames(clients, this.caller, this.neighbours.directory);
    if (!clients.every((client) => options.population?.clients.has(client) ?? true))
      throw new Rejection('PERMISSION_DENIED', 'This server belongs to a simulation, which takes no other clients.');
    const session = {
      ...stream,
      id: secretHex(16),
      clients,
      groups: this.#checkGroups(request, clients),
      keyDigest: this.caller.owner,
      description: this.#checkData(request, clients),
    };
    roster.attach(session);
    this.#run.greet(session);
    return () => roster.detach(session);
  }

  heartbeat({ sessionId }: wire.HeartbeatRequest): object {
    if (!this.#run.roster.heartbeat(sessionId)) throw new Rejection('NOT_FOUND', 'The session has ended.');
    return {};
  }

  /** A payload that is another client's looks like one that is not there. */
  download({ digest, offset }: wire.DownloadRequest): Readable {
    if (!Number.isSafeInteger(offset)) throw new Rejection('INVALID_ARGUMENT', 'The offset is out of range.');
    const asset = this.#run.options.assetPaths.get(digest);
    const chunks = asset
      ? createReadStream(asset, { start: offset, highWaterMark: CHUNK_BYTES })
      : this.#run.isOffered(digest, this.caller.owner) && this.#run.spool.download(digest, offset);
    if (!chunks) throw new Rejection('NOT_FOUND', 'The round that needed this payload is over.');
    return chunks;
  }

  upload(request: wire.UploadRequest): wire.UploadResponse {
    checkOwner(this.#run.roster, request.clientId, this.caller);
    if (request.summands > 0) this.#checkRelay();
    return this.#run.inbox.upload(request);
  }

  submit(request: wire.SubmitRequest): Promise<wire.SubmitResponse> {
    for (const { clientId } of [request, ...request.summands]) checkOwner(this.#run.roster, clientId, this.caller);
    if (request.summands.length > 0) this.#checkRelay();
    return this.#run.inbox.submit(request);
  }

  /** A relay's stream. */
  relay({ protocolVersion, runId }: wire.RelayRequest, outlet: Outlet<wire.RelayResponse>): () => void {
    checkProtocol(protocolVersion);
    this.#checkRelay();
    if (runId !== this.#run.options.record.id)
      throw new Rejection('ABORTED', 'The server has moved on to another run.');
    return this.#run.links.open(this.caller.owner, outlet);
  }

  forward(request: wire.ForwardRequest): object {
    return this.#run.links.forward(request, this.caller.owner, this);
  }

  #checkRelay(): void {
    if (this.caller.site && !this.caller.site.relay)
      throw new Rejection(
        'PERMISSION_DENIED',
        'This invitation is not for a relay. The operator makes one with "covey invite --relay".',
      );
  }

  #checkGroups(request: wire.JoinRequest, clients: string[]): Map<string, string> {
    const { groups } = request;
    const names = this.#run.options.checked.job.clients.groups?.map(({ name }) => name);
    if (names && !clients.every((client) => names.includes(groups[client])))
      throw new Rejection('INVALID_ARGUMENT', `A client must name one of the job's groups: ${names.join(', ')}.`);
    if (names) checkGroup(request, this.caller);
    return new Map(names && clients.map((client) => [client, groups[client]]));
  }

  /** Until the schema is agreed, a site's features must match those of the sites that are already here. */
  #checkData({ descriptionJson }: wire.JoinRequest, clients: string[]): Description | undefined {
    const { schema, roster, options } = this.#run;
    if (schema && !('classes' in schema && descriptionJson)) return undefined;
    const own = parseDescription(descriptionJson);
    const needsStatistics = !schema && !options.checked.job.privacy.secureAggregation;
    if (own.statistics ? own.statistics.rows === 0 : needsStatistics)
      throw new Rejection('INVALID_ARGUMENT', 'The data has no rows.');
    const other = this.#run.testDescription ?? roster.sessionBeside(clients)?.description;
    const problem = schema ? mismatch(own, schema) : other && layoutMismatch(own, other);
    if (problem) throw new Rejection('INVALID_ARGUMENT', `This client's data does not fit the run: ${problem}.`);
    return own;
  }
}
