import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import type { PayloadTransfers } from '../client/transport/transfers.js';
import { DisconnectedError, type Transport } from '../client/transport/transport.js';
import type { PayloadSpool } from '../server/rounds/payload-spool.js';

/** Fetches each payload and asset from the server once, however many clients ask for it. */
export class DownloadCache {
  readonly #downloads = new Map<string, Promise<void>>();

  constructor(
    private readonly spool: PayloadSpool,
    private readonly upstream: Transport,
    private readonly transfers: PayloadTransfers,
  ) {}

  async *chunks(digest: string, offset: number): AsyncGenerator<Uint8Array> {
    const download = this.#downloads.get(digest) ?? this.#fetch(digest);
    this.#downloads.set(digest, download);
    await download;
    yield* this.spool.download(digest, offset) ?? Readable.from([]);
  }

  evict(digest: string): void {
    this.#downloads.delete(digest);
    this.spool.discard(digest);
  }

  async #fetch(digest: string): Promise<void> {
    const hash = createHash('sha256');
    try {
      let offset = 0;
      for await (const chunk of this.transfers.chunks(this.upstream, digest, 0)) {
        hash.update(chunk);
        offset = this.spool.receive({ assignmentId: digest, digest, offset, chunk });
      }
      if (hash.digest('hex') !== digest) throw new DisconnectedError('a download did not match its digest');
    } catch (error) {
      this.evict(digest);
      throw error;
    }
  }
}
