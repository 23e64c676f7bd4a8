import { closeSync, createReadStream, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { CHUNK_BYTES } from '../../federation/wire.js';
import type { Payload, Sent, UploadRequest } from '../../protos/messages.js';
import { CoveyError } from '../../shared/errors.js';
import { readInto, readWholeFile, splitForIo } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { concatBytes, totalByteLength } from '../../shared/tensor/safetensors.js';

/** A request up to this size rides in its assignment. A larger one is fetched once for all the clients of a process. */
const INLINE_REQUEST_BYTES = 4096;
export const DEFAULT_SPOOL_BYTES = 2 ** 36;

/**
 * The payloads of the open round, on disk so that memory does not grow with the number of clients. Writes are
 * synchronous: they go to the page cache, and a chunk that is sent twice at once must not be appended twice.
 */
export class PayloadSpool {
  /** Requests by their digests, and replies by their assignments. */
  readonly #files = new Map<string, { digest: string; size: number }>();
  #bytes = 0;

  constructor(
    private readonly folder: string,
    private readonly maxBytes = DEFAULT_SPOOL_BYTES,
  ) {
    this.remove();
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  /** Makes a payload of these pieces available to clients: inline if it is small, and otherwise for download. */
  offer(pieces: readonly Uint8Array[]): Sent<Payload> {
    const payload = { digest: sha256Sync(pieces), size: totalByteLength(pieces) };
    if (payload.size <= INLINE_REQUEST_BYTES) return { ...payload, content: concatBytes(pieces) };
    this.#append(payload.digest, payload.digest, 0, pieces);
    return payload;
  }

  download(digest: string, offset: number): Readable | undefined {
    return this.#files.has(digest)
      ? createReadStream(this.#path(digest), { start: offset, highWaterMark: CHUNK_BYTES })
      : undefined;
  }

  /** Appends a chunk if it is the next one, and returns how much of the reply is here. Another digest starts afresh. */
  receive({
    assignmentId,
    digest,
    offset,
    chunk,
  }: Pick<UploadRequest, 'assignmentId' | 'digest' | 'offset'> & { chunk: Uint8Array }): number {
    return this.#append(assignmentId, digest, offset, [chunk]);
  }

  hasReply(assignmentId: string, { digest, size }: Payload): boolean {
    const reply = this.#files.get(assignmentId);
    return reply?.digest === digest && reply.size === size;
  }

  /** `into` must have the reply's size. */
  read(assignmentId: string, into?: Uint8Array): Promise<Uint8Array> {
    return into ? readInto(into, this.#path(assignmentId)) : readWholeFile(this.#path(assignmentId));
  }

  discard(name: string): void {
    const file = this.#files.get(name);
    if (!file) return;
    this.#files.delete(name);
    this.#bytes -= file.size;
    rmSync(this.#path(name), { force: true });
  }

  keepOnly(names: ReadonlySet<string | undefined>): void {
    for (const name of this.#files.keys()) if (!names.has(name)) this.discard(name);
  }

  /** Deletes the spool's folder. */
  remove(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  #append(name: string, digest: string, offset: number, pieces: readonly Uint8Array[]): number {
    let file = this.#files.get(name);
    if (file?.digest !== digest) {
      this.discard(name);
      file = { digest, size: 0 };
      writeFileSync(this.#path(name), '');
      this.#files.set(name, file);
    }
    if (offset !== file.size) return file.size;
    const length = totalByteLength(pieces);
    if (this.#bytes + length > this.maxBytes)
      throw new CoveyError(
        'failed',
        `its payloads pass the spool's limit of ${this.maxBytes / 2 ** 20} MiB. Raise --max-spool-mib, or lower clients.perRound.`,
      );
    const descriptor = openSync(this.#path(name), 'a');
    try {
      for (const piece of pieces) for (const part of splitForIo(piece)) writeFileSync(descriptor, part);
    } finally {
      closeSync(descriptor);
    }
    file.size += length;
    this.#bytes += length;
    return file.size;
  }

  #path(name: string): string {
    return join(this.folder, name);
  }
}
