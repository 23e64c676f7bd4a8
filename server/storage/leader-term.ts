import type { LeaderLease } from './postgres/leader-lease.js';
import { createPostgresRunStore, createPostgresServerStore, loadOrCreateSecret } from './postgres/stores.js';
import { createS3BlobStore, type S3Bucket } from './s3-bucket.js';
import type { BlobStore, LeaderTerm } from './store-interfaces.js';

/** An outage of the bucket ends the lease, as one of the database does. */
const guardBlobStore = (lease: LeaderLease, blobs: BlobStore): BlobStore => ({
  put: (bytes) => lease.guard(() => blobs.put(bytes)),
  get: (digest) => lease.guard(() => blobs.get(digest)),
  keepOnly: (digests) => lease.guard(() => blobs.keepOnly(digests)),
});

/** Records in PostgreSQL and blobs in S3, for as long as the lease lasts. An unused blob is kept for `keepBlobsMs`. */
export const createLeaderTerm = (lease: LeaderLease, bucket: S3Bucket, keepBlobsMs: number): LeaderTerm => ({
  place: lease.place,
  signal: lease.signal,
  server: createPostgresServerStore(lease),
  secret: (name, generate) => loadOrCreateSecret(lease, name, generate),
  run(name) {
    const blobs = createS3BlobStore(bucket, `${lease.id}/run-${name}`, { epoch: lease.epoch, keepMs: keepBlobsMs });
    return { store: createPostgresRunStore(lease, name), blobs: guardBlobStore(lease, blobs) };
  },
});
