import { createReadStream } from 'node:fs';
import type { Readable } from 'node:stream';
import { type Description, describe, descriptionSchema, featureMismatch, mismatch } from '../datasets/schema.js';
import type * as wire from '../protos/messages.js';
import { secretHex } from '../shared/digest.js';
import { digestOf } from '../shared/node/hash.js';
import { CHUNK_BYTES, CLIENT_ID, PROTOCOL_VERSION } from '../shared/wire.js';
import { Rejection } from './rejection.js';
import type { Session } from './roster.js';
import type { Run } from './run.js';

const MIN_KEY_LENGTH = 32;

function checkProtocol(version: number): void {
  if (version === PROTOCOL_VERSION) return;
  const older = version < PROTOCOL_VERSION ? 'client' : 'server';
  throw new Rejection(
    'FAILED_PRECONDITION',
    `The server speaks protocol ${PROTOCOL_VERSION} and the client ${version}. Upgrade the ${older}.`,
  );
}

function digestKey(key: string | undefined): string {
  if (key && key.length >= MIN_KEY_LENGTH) return digestOf(key);
  throw new Rejection(
    'UNAUTHENTICATED',
    `Send a key of at least ${MIN_KEY_LENGTH} characters as "authorization: Bearer <key>".`,
  );
}

function parseDescription(json: string): Description {
  try {
    return descriptionSchema.parse(JSON.parse(json));
  } catch {
    throw new Rejection('INVALID_ARGUMENT', 'The description of the data is missing or malformed.');
  }
}

/** What each call means, whatever carries it. `key` is the caller's bearer key. */
export class Handlers {
  readonly #run: Run;
  readonly #testDescription: Description | undefined;

  constructor(run: Run) {
    this.#run = run;
    const { test } = run.options;
    this.#testDescription = test && test.kind !== 'language' && !run.schema ? describe({ train: test }) : undefined;
  }

  getJob({ protocolVersion }: wire.GetJobRequest): wire.GetJobResponse {
    checkProtocol(protocolVersion);
    const {
      record: { id, job },
      checkpoints,
      pool,
    } = this.#run.options;
    const manifests = [...checkpoints].map(([name, { manifest }]) => [name, JSON.stringify(manifest)]);
    return {
      runId: id,
      jobJson: JSON.stringify(job),
      manifests: Object.fromEntries(manifests),
      poolJson: pool ? JSON.stringify(pool) : '',
    };
  }

  /** Returns the function to call when the stream has ended. */
  join(request: wire.JoinRequest, key: string | undefined, stream: Pick<Session, 'send' | 'close'>): () => void {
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
    if (clients.length === 0 || !clients.every((client) => CLIENT_ID.test(client))) {
      throw new Rejection(
        'INVALID_ARGUMENT',
        'A name has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit.',
      );
    }
    if (options.population && !clients.every((client) => options.population?.clients.has(client))) {
      throw new Rejection('PERMISSION_DENIED', 'This server belongs to a simulation, which takes no other clients.');
    }
    const session = {
      ...stream,
      id: secretHex(16),
      clients,
      groups: this.#checkGroups(request, clients),
      keyDigest: digestKey(key),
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

  /** Only a client that was sent a payload's digest can name it. */
  download({ digest, offset }: wire.DownloadRequest, key: string | undefined): Readable {
    digestKey(key);
    if (!Number.isSafeInteger(offset)) throw new Rejection('INVALID_ARGUMENT', 'The offset is out of range.');
    const asset = this.#run.options.assetPaths.get(digest);
    const chunks = asset
      ? createReadStream(asset, { start: offset, highWaterMark: CHUNK_BYTES })
      : this.#run.spool.download(digest, offset);
    if (!chunks) throw new Rejection('NOT_FOUND', 'The round that needed this payload is over.');
    return chunks;
  }

  upload(request: wire.UploadRequest, key: string | undefined): wire.UploadResponse {
    this.#authorise(request.clientId, key);
    return this.#run.inbox.upload(request);
  }

  submit(request: wire.SubmitRequest, key: string | undefined): Promise<wire.SubmitResponse> {
    this.#authorise(request.clientId, key);
    return this.#run.inbox.submit(request);
  }

  #authorise(client: string, key: string | undefined): void {
    const owner = this.#run.roster.keyOf(client);
    if (owner === undefined) throw new Rejection('ABORTED', 'Join before answering.');
    if (owner !== digestKey(key)) throw new Rejection('PERMISSION_DENIED', 'That client belongs to another key.');
  }

  #checkGroups({ groups }: wire.JoinRequest, clients: string[]): Map<string, string> {
    const names = this.#run.options.checked.job.clients.groups?.map(({ name }) => name);
    if (names && !clients.every((client) => names.includes(groups[client])))
      throw new Rejection('INVALID_ARGUMENT', `A client must name one of the job's groups: ${names.join(', ')}.`);
    return new Map(names && clients.map((client) => [client, groups[client]]));
  }

  /** Until the schema is agreed, a site's features must match those of the sites that are already here. */
  #checkData({ descriptionJson }: wire.JoinRequest, clients: string[]): Description | undefined {
    const { schema, roster } = this.#run;
    if (schema?.kind === 'language' || (schema && !descriptionJson)) return undefined;
    const own = parseDescription(descriptionJson);
    if (own.rows === 0) throw new Rejection('INVALID_ARGUMENT', 'The data has no rows.');
    const other =
      this.#testDescription ?? roster.sessions.find((session) => !clients.includes(session.clients[0]))?.description;
    const problem = schema ? mismatch(own, schema) : other && featureMismatch(own, other);
    if (problem) throw new Rejection('INVALID_ARGUMENT', `This client's data does not fit the run: ${problem}.`);
    return own;
  }
}
