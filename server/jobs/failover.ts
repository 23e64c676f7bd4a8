import { hostname } from 'node:os';
import { sleep } from '../../shared/async/abort.js';
import { secureRandomHex } from '../../shared/digest.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { loadOptional } from '../../shared/node/optional-packages.js';
import type { LeaderLease } from '../storage/postgres/leader-lease.js';
import { type LeaderTerm, SharedStorageUnavailableError } from '../storage/store-interfaces.js';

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
  /** Is told why this server is not serving, whenever that changes. */
  onStandby?(reason: string): void;
}

const LEASE_SECONDS = 8;
const POLLS_PER_LEASE = 16;

/**
 * Runs `serve` whenever this server holds the lease, until it ends by itself. `serve` must close its server as soon as the
 * term's signal aborts. With no database, `serve` runs once, on the server's own folder.
 */
export async function runAsLeader<T>(options: FailoverOptions, serve: (term?: LeaderTerm) => Promise<T>): Promise<T> {
  const { database: url, blobs, keepBlobsSeconds = 0, leaseSeconds = LEASE_SECONDS, signal, onStandby } = options;
  if (Boolean(url) !== Boolean(blobs)) throw inputError('--database and --blobs go together.');
  if (!url || !blobs) {
    if (options.keepBlobsSeconds ?? options.leaseSeconds) throw inputError('--keep-blobs and --lease need --database.');
    return serve();
  }
  // A server with no database never loads the PostgreSQL and S3 clients.
  const { LeaderLease } = await loadOptional('database', () => import('../storage/postgres/leader-lease.js'));
  const { S3Bucket } = await import('../storage/s3-bucket.js');
  const { createLeaderTerm } = await import('../storage/leader-term.js');
  const bucket = new S3Bucket(blobs);
  const holder = `covey ${secureRandomHex(4)} on ${hostname().slice(0, 40)}`;
  const leaseMs = 1000 * leaseSeconds;

  let lastReason = '';
  while (true) {
    signal?.throwIfAborted();
    let lease: LeaderLease | undefined;
    let reason = 'Another server is active.';
    try {
      // A server that cannot reach the blobs must leave the lease to one that can.
      await bucket.list('-');
      lease = await LeaderLease.acquire({ url, holder, leaseMs });
      if (lease) {
        lastReason = '';
        const result = await serve(createLeaderTerm(lease, bucket, 1000 * keepBlobsSeconds));
        lease.signal.throwIfAborted();
        return result;
      }
    } catch (error) {
      const cause = lease?.signal.aborted ? lease.signal.reason : error;
      if (!(cause instanceof SharedStorageUnavailableError)) throw cause;
      reason = getErrorMessage(cause);
    } finally {
      await lease?.release();
    }
    if (reason !== lastReason) onStandby?.(reason);
    lastReason = reason;
    await sleep(leaseMs / POLLS_PER_LEASE, signal);
  }
}
