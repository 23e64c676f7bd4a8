import { CHUNK_BYTES, INLINE_REPLY_BYTES, MAX_PAYLOAD_BYTES } from '../../federation/wire.js';
import type { Assignment, Payload, Sent, SubmitRequest, SubmitResponse, UploadRequest } from '../../protos/messages.js';
import { sha256 } from '../../shared/digest.js';
import { CoveyError } from '../../shared/errors.js';
import { DisconnectedError, type Transport, withTimeout } from './transport.js';

/** A reply or a failure. A relay's reply is a sum, and `summands` lists the clients' replies in it. */
export type TaskAnswer =
  { reply: Uint8Array; keptState: boolean; summands?: SubmitRequest['summands'] } | { failure: string };

interface Download {
  readonly bytes: Uint8Array;
  received: number;
  verified: boolean;
}

const INITIAL_CHUNK_TIMEOUT_MS = 120_000;
const MAX_CACHED_DOWNLOADS = 2;

/**
 * Downloads requests and uploads replies, resuming after a lost connection. Only single chunks have a timeout, which
 * detects a connection that died silently. It doubles each time it expires, so a very slow link still gets through.
 */
export class PayloadTransfers {
  /** Least recently used first. */
  readonly #downloads = new Map<string, Download>();
  #timeoutMs = INITIAL_CHUNK_TIMEOUT_MS;

  async fetch(transport: Transport, { digest, size, content }: Payload, signal?: AbortSignal): Promise<Uint8Array> {
    if (content.length > 0) return content;
    if (size > MAX_PAYLOAD_BYTES)
      throw new CoveyError(
        'failed',
        `The server offers a payload of ${size} bytes, and the limit is ${MAX_PAYLOAD_BYTES}.`,
      );
    const download = this.#openDownload(digest, size);
    if (download.verified) return download.bytes;

    for await (const chunk of this.chunks(transport, digest, download.received)) {
      download.bytes.set(chunk, download.received);
      download.received += chunk.length;
      transport.release?.(chunk);
      signal?.throwIfAborted();
    }
    if (download.received < size) throw new DisconnectedError('a download ended early');
    download.verified = (await (transport.sha256 ?? sha256)(download.bytes)) === digest;
    if (download.verified) return download.bytes;
    this.#downloads.delete(digest);
    throw new DisconnectedError('a download did not match its digest');
  }

  async *chunks(transport: Transport, digest: string, offset: number): AsyncGenerator<Uint8Array> {
    const messages = transport.download({ digest, offset })[Symbol.asyncIterator]();
    try {
      for (;;) {
        const next = await this.#withChunkTimeout(transport, messages.next());
        if (next.done) return;
        yield next.value.chunk;
      }
    } finally {
      await messages.return?.();
    }
  }

  async deliver(
    transport: Transport,
    { id: assignmentId, clientId }: Assignment,
    answer: TaskAnswer,
    signal: AbortSignal,
  ): Promise<SubmitResponse> {
    const ids = { clientId, assignmentId };
    if ('failure' in answer) return this.#withChunkTimeout(transport, transport.submit({ ...ids, ...answer }));

    const { reply: bytes, keptState, summands } = answer;
    const payload = { digest: await (transport.sha256 ?? sha256)(bytes), size: bytes.length };
    const inline = bytes.length <= INLINE_REPLY_BYTES;
    if (!inline) await this.#upload(transport, { ...ids, ...payload, summands: summands?.length }, bytes, signal);
    const reply = inline ? { ...payload, content: bytes } : payload;
    return this.#withChunkTimeout(transport, transport.submit({ ...ids, keptState, summands, reply }));
  }

  async #upload(
    transport: Transport,
    header: Sent<UploadRequest>,
    bytes: Uint8Array,
    signal: AbortSignal,
  ): Promise<void> {
    // The first chunk is empty. Its response says how many bytes the server has, and so where to resume.
    let chunkBytes = 0;
    let offset = 0;
    while (offset < bytes.length) {
      signal.throwIfAborted();
      const chunk = bytes.subarray(offset, offset + chunkBytes);
      const response = await this.#withChunkTimeout(transport, transport.upload({ ...header, offset, chunk }));
      if (response.closed) return;
      offset = response.received;
      chunkBytes = CHUNK_BYTES;
    }
  }

  /** Returns the download with this digest, new or partial, and makes it the most recently used. */
  #openDownload(digest: string, size: number): Download {
    const download = this.#downloads.get(digest) ?? { bytes: new Uint8Array(size), received: 0, verified: false };
    this.#downloads.delete(digest);
    this.#downloads.set(digest, download);
    for (const evicted of [...this.#downloads.keys()].slice(0, -MAX_CACHED_DOWNLOADS)) this.#downloads.delete(evicted);
    return download;
  }

  #withChunkTimeout<T>(transport: Transport, work: Promise<T>): Promise<T> {
    return withTimeout(transport, this.#timeoutMs, work, () => {
      this.#timeoutMs *= 2;
    });
  }
}
