import { hostname } from 'node:os';
import { sleep } from '../../shared/async/abort.js';
import { secureRandomHex } from '../../shared/digest.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { mapValues } from '../../shared/objects.js';
import { type BlobStore, type LeaderTerm, StorageUnavailable } from '../storage/storage.js';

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
const POLLS_PER_LEASE = 16;

/**
 * Runs `serve` whenever this server holds the lease, until it once ends by itself. It must close its server as soon as the term's
 * signal aborts. With no database it simply runs, on the server's own folder.
 */
export async function runAsLeader<T>(options: FailoverOptions, serve: (term?: LeaderTerm) => Promise<T>): Promise<T> {
  const { database: url, blobs, keepBlobsSeconds = 0, leaseSeconds = LEASE_SECONDS, signal, onStandby } = options;
  if (!url !== !blobs) throw inputError('--database and --blobs go together.');
  if (!url || !blobs) {
    if (options.keepBlobsSeconds ?? options.leaseSeconds) throw inputError('--keep-blobs and --lease need --database.');
    return serve();
  }
  const [{ Lease }, stores, { Bucket, bucketBlobs }] = await Promise.all([
    import('../storage/postgres/lease.js'),
    import('../storage/postgres/stores.js'),
    import('../storage/s3-bucket.js'),
  ]);
  const bucket = new Bucket(blobs);
  const holder = `covey ${secureRandomHex(4)} on ${hostname().slice(0, 40)}`;
  const leaseMs = 1000 * leaseSeconds;

  const createLeaderTerm = (lease: NonNullable<Awaited<ReturnType<typeof Lease.acquire>>>): LeaderTerm => ({
    place: lease.place,
    signal: lease.signal,
    server: stores.postgresServerStore(lease),
    secret: (name, generate) => stores.sharedSecret(lease, name, generate),
    run(name) {
      const blobStore = bucketBlobs(bucket, `${lease.id}/run-${name}`, {
        epoch: lease.epoch,
        keepMs: 1000 * keepBlobsSeconds,
      });
      const guarded = mapValues(
        blobStore as unknown as Record<string, (argument: never) => Promise<unknown>>,
        (call) => (argument: never) => lease.guard(() => call(argument)),
      );
      return { store: stores.postgresRunStore(lease, name), blobs: guarded as unknown as BlobStore };
    },
  });

  for (let lastReason = ''; ; await sleep(leaseMs / POLLS_PER_LEASE, signal)) {
    signal?.throwIfAborted();
    let lease: Awaited<ReturnType<typeof Lease.acquire>>;
    let reason = 'Another server is active.';
    try {
      // A server that cannot reach the blobs must leave the lease to one that can.
      await bucket.list('-');
      lease = await Lease.acquire({ url, holder, leaseMs });
      if (lease) {
        lastReason = '';
        const result = await serve(createLeaderTerm(lease));
        lease.signal.throwIfAborted();
        return result;
      }
    } catch (error) {
      const cause = lease?.signal.aborted ? lease.signal.reason : error;
      if (!(cause instanceof StorageUnavailable)) throw cause;
      reason = getErrorMessage(cause);
    } finally {
      await lease?.release();
    }
    if (reason !== lastReason) onStandby?.(reason);
    lastReason = reason;
  }
}
