import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { runAsLeader } from '../../server/jobs/failover.js';
import { LeaderLease } from '../../server/storage/postgres/leader-lease.js';
import { MIGRATIONS } from '../../server/storage/postgres/migrations.js';
import { createPostgresRunStore, createPostgresServerStore } from '../../server/storage/postgres/stores.js';
import { createS3BlobStore, S3Bucket } from '../../server/storage/s3-bucket.js';
import { secureRandomHex } from '../../shared/digest.js';
import { range } from '../../shared/math.js';
import { gate } from '../support/federation.js';
import { BLOBS, freshDatabase, sh } from '../support/services.js';
import { checkpointOf, testStorage } from '../support/stores.js';

/** It is renewed too seldom to notice anything in a test's time. */
async function acquire(url, holder, options) {
  const lease = await LeaderLease.acquire({ url, holder, leaseMs: 3_600_000, ...options });
  onTestFinished(() => lease?.release());
  return lease;
}
const expire = (url) => sh('psql', url, '-c', "UPDATE covey_lease SET expires = 'epoch'");
const blobsOf = ({ id, epoch }, options) => createS3BlobStore(new S3Bucket(BLOBS), id, { epoch, ...options });

testStorage(() => {
  const url = freshDatabase();
  return async () => {
    const lease = await acquire(url, 'a');
    return {
      store: createPostgresRunStore(lease, ''),
      server: createPostgresServerStore(lease),
      blobs: blobsOf(lease),
    };
  };
});

test('of servers that start at once, one gets the lease, and another as soon as it is given up', async () => {
  const url = freshDatabase();
  const held = (await Promise.all(range(6).map((i) => acquire(url, `server ${i}`)))).filter(Boolean);
  expect(held).toHaveLength(1);
  await held[0].release();
  expect((await acquire(url, 'next')).epoch).toBeGreaterThan(held[0].epoch);
});

test("a server that has been replaced can store nothing, and deletes none of its successor's blobs", async () => {
  const url = freshDatabase();
  const old = await acquire(url, 'a');
  // So that its sessions survive the takeover, and only the epoch stands in its way.
  sh('psql', url, '-c', "UPDATE covey_lease SET holder = 'someone else'");
  expire(url);
  const next = await acquire(url, 'b');
  const digest = await blobsOf(next).put(Uint8Array.of(1));
  await expect(createPostgresRunStore(old, '').commit(checkpointOf(1), [])).rejects.toThrow(
    'Another server has taken over',
  );
  await blobsOf(old).keepOnly([]);
  expect(old.signal.aborted).toBe(true);
  expect(await createPostgresRunStore(next, '').checkpoint()).toBeUndefined();
  expect([...(await blobsOf(next).get(digest))]).toEqual([1]);
});

test('a server that freezes within a write does not hold up its successor, and the write is lost', async () => {
  const url = freshDatabase();
  const frozen = gate();
  const thaw = gate();
  const old = await acquire(url, 'a');
  const writing = old.write(async (query) => {
    await query("INSERT INTO covey_rounds VALUES ('', 1, '{}')");
    frozen.open();
    await thaw.opened;
  });
  await frozen.opened;
  expire(url);
  const next = await acquire(url, 'b');
  thaw.open();
  await expect(writing).rejects.toThrow('Cannot use the database');
  expect(await createPostgresRunStore(next, '').history()).toEqual([]);
});

test('a later version migrates only once it is active and keeps the records, and then an earlier one is refused', async () => {
  const url = freshDatabase();
  const migrations = [...MIGRATIONS, 'ALTER TABLE covey_rounds ADD COLUMN note TEXT'];
  const old = await acquire(url, 'old');
  const version = () => Number(sh('psql', url, '-tc', 'SELECT version FROM covey_lease'));
  await createPostgresRunStore(old, 'job').commit(checkpointOf(1), []);
  expect(await acquire(url, 'new', { migrations })).toBeUndefined();
  expect(version()).toEqual(MIGRATIONS.length);
  await old.release();
  const next = await acquire(url, 'new', { migrations });
  expect(await createPostgresRunStore(next, 'job').checkpoint()).toEqual(checkpointOf(1));
  expect(await createPostgresRunStore(next, 'other').checkpoint()).toBeUndefined();
  expect(version()).toEqual(migrations.length);
  await expect(acquire(url, 'old')).rejects.toThrow('is from a newer Covey');
});

test('a blob outlasts its use for as long as asked, and one that is damaged is not given out', async () => {
  const place = { id: secureRandomHex(4), epoch: 1 };
  const bucket = new S3Bucket(BLOBS);
  const blobs = blobsOf(place, { keepMs: 3_600_000 });
  const digest = await blobs.put(Uint8Array.of(1));
  const other = await blobs.put(Uint8Array.of(2));
  await blobs.keepOnly([]);
  await bucket.put(`${place.id}/${digest}.1`, Uint8Array.of(2), other);
  await expect(blobs.get(digest)).rejects.toThrow('is damaged');
});

test('a mistake in the settings is an error, and an outage is waited out', async () => {
  const database = freshDatabase();
  const serve = async () => 'served';
  await expect(
    runAsLeader({ database: `${database}_typo`.replace('@', ':secret@'), blobs: BLOBS }, serve),
  ).rejects.toThrow(/^Cannot use the database 127\S+: database .* does not exist\.$/);
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'wrong');
  await expect(new S3Bucket(BLOBS).list('')).rejects.toThrow('status 403');
  vi.unstubAllEnvs();
  const stop = new AbortController();
  const reasons = [];
  const waiting = runAsLeader(
    {
      database: 'postgres://covey@127.0.0.1:1/covey',
      blobs: BLOBS,
      signal: stop.signal,
      onStandby: (why) => stop.abort(reasons.push(why)),
    },
    serve,
  );
  await Promise.all([once(stop.signal, 'abort'), expect(waiting).rejects.toBe(1)]);
  expect(reasons).toEqual([expect.stringContaining('ECONNREFUSED')]);
});
