import { appendFileSync, createReadStream, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import type { Payload, Sent, UploadRequest } from '../protos/messages.js';
import { digestOf } from '../shared/node/hash.js';
import { CHUNK_BYTES } from '../shared/wire.js';

/** A request up to this size rides in its assignment. A larger one is fetched once for all the clients of a process. */
const INLINE_REQUEST_BYTES = 4096;

/**
 * The payloads of the open round, on disk so that memory does not grow with the number of clients. Writes are
 * synchronous: they go to the page cache, and a chunk that is sent twice at once must not be appended twice.
 */
export class Spool {
  readonly #offers = new Set<string>();
  readonly #replies = new Map<string, { digest: string; received: number }>();

  constructor(private readonly folder: string) {
    this.remove();
    mkdirSync(folder, { recursive: true });
  }

  offer(bytes: Uint8Array): Sent<Payload> {
    const payload = { digest: digestOf(bytes), size: bytes.length };
    if (bytes.length <= INLINE_REQUEST_BYTES) return { ...payload, content: bytes };
    if (!this.#offers.has(payload.digest)) writeFileSync(this.#path(payload.digest), bytes);
    this.#offers.add(payload.digest);
    return payload;
  }

  download(digest: string, offset: number): Readable | undefined {
    return this.#offers.has(digest)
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
    let reply = this.#replies.get(assignmentId);
    if (reply?.digest !== digest) {
      reply = { digest, received: 0 };
      writeFileSync(this.#path(assignmentId), '');
      this.#replies.set(assignmentId, reply);
    }
    if (offset === reply.received) {
      appendFileSync(this.#path(assignmentId), chunk);
      reply.received += chunk.length;
    }
    return reply.received;
  }

  holds(assignmentId: string, { digest, size }: Payload): boolean {
    const reply = this.#replies.get(assignmentId);
    return reply?.digest === digest && reply.received === size;
  }

  read(assignmentId: string): Promise<Uint8Array> {
    return readFile(this.#path(assignmentId));
  }

  async discard(assignmentId: string): Promise<void> {
    if (this.#replies.delete(assignmentId)) await rm(this.#path(assignmentId), { force: true });
  }

  async clear(): Promise<void> {
    const names = [...this.#offers, ...this.#replies.keys()];
    this.#offers.clear();
    this.#replies.clear();
    for (const name of names) await rm(this.#path(name), { force: true });
  }

  remove(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  #path(name: string): string {
    return join(this.folder, name);
  }
}
