import { hostname } from 'node:os';
import { secretHex } from '../shared/digest.js';
import { inputError, messageOf } from '../shared/errors.js';
import { mapValues } from '../shared/records.js';
import { pause } from '../shared/turns.js';
import { type BlobStore, Outage, type Term } from './storage/storage.js';

export interface FailoverOptions {
  /** A PostgreSQL URL. Servers that name the same database stand in for each other. */
  readonly database?: string;
  /** `s3://BUCKET/PREFIX`. The endpoint and the credentials come from the usual `AWS_` variables. */
  readonly blobs?: string;
  /** How long a blob outlasts its use, so that a backup can be taken while the server runs. */
  readonly keepBlobsSeconds?: number;
  /** How long the active server may be silent before a standby takes over. */
  readonly leaseSeconds?: number;
  readonly signal?: AbortSignal;
  /** Hears why this server is not serving, whenever that changes. */
  onStandby?(reason: string): void;
}

const LEASE_SECONDS = 8;
const LOOKS_PER_LEASE = 16;

/**
 * Runs `serve` whenever this server holds the lease, until it once ends by itself. It must close its server as soon as the term's
 * signal aborts. With no database it simply runs, on the server's own folder.
 */
export async function whenActive<T>(options: FailoverOptions, serve: (term?: Term) => Promise<T>): Promise<T> {
  const { database: url, blobs, keepBlobsSeconds = 0, leaseSeconds = LEASE_SECONDS, signal, onStandby } = options;
  if (!url !== !blobs) throw inputError('--database and --blobs go together.');
  if (!url || !blobs) {
    if (options.keepBlobsSeconds ?? options.leaseSeconds) throw inputError('--keep-blobs and --lease need --database.');
    return serve();
  }
  const [{ Lease }, stores, { Bucket, bucketBlobs }] = await Promise.all([
    import('./storage/postgres/lease.js'),
    import('./storage/postgres/stores.js'),
    import('./storage/bucket.js'),
  ]);
  const bucket = new Bucket(blobs);
  const holder = `covey ${secretHex(4)} on ${hostname().slice(0, 40)}`;
  const leaseMs = 1000 * leaseSeconds;

  const termOf = (lease: NonNullable<Awaited<ReturnType<typeof Lease.acquire>>>): Term => ({
    place: lease.place,
    signal: lease.signal,
    server: stores.postgresServerStore(lease),
    secret: (name, made) => stores.sharedSecret(lease, name, made),
    run(name) {
      const plain = bucketBlobs(bucket, `${lease.id}/run-${name}`, {
        epoch: lease.epoch,
        keepMs: 1000 * keepBlobsSeconds,
      });
      const guarded = mapValues(
        plain as unknown as Record<string, (given: never) => Promise<unknown>>,
        (call) => (given: never) => lease.guard(() => call(given)),
      );
      return { store: stores.postgresRunStore(lease, name), blobs: guarded as unknown as BlobStore };
    },
  });

  for (let said = ''; ; await pause(leaseMs / LOOKS_PER_LEASE, signal)) {
    signal?.throwIfAborted();
    let lease: Awaited<ReturnType<typeof Lease.acquire>>;
    let reason = 'Another server is active.';
    try {
      // A server that cannot reach the blobs must leave the lease to one that can.
      await bucket.list('-');
      lease = await Lease.acquire({ url, holder, leaseMs });
      if (lease) {
        said = '';
        const result = await serve(termOf(lease));
        lease.signal.throwIfAborted();
        return result;
      }
    } catch (error) {
      const cause = lease?.signal.aborted ? lease.signal.reason : error;
      if (!(cause instanceof Outage)) throw cause;
      reason = messageOf(cause);
    } finally {
      await lease?.release();
    }
    if (reason !== said) onStandby?.(reason);
    said = reason;
  }
}
