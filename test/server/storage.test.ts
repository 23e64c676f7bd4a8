import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runAsLeader } from '../../server/jobs/failover.js';
import { openRunFolder } from '../../server/storage/run-folder.js';
import { openSqliteServerStore } from '../../server/storage/sqlite-server-store.js';
import { scratch } from '../support/files.js';
import { testStorage } from '../support/stores.js';

testStorage(() => {
  const folder = scratch();
  let close = async () => {};
  onTestFinished(() => close());
  return async () => {
    await close();
    const run = openRunFolder(folder);
    const server = openSqliteServerStore(join(folder, 'server.sqlite'));
    close = () => Promise.all([run.close(), server.close()]);
    return { ...run, server };
  };
});

test('a folder belongs either to an embedded run or to a shared one', async () => {
  const embedded = scratch();
  const other = scratch();
  const shared = { store: { close: async () => {} }, blobs: {} };
  await Promise.all([openRunFolder(embedded).close(), openRunFolder(other, shared).close()]);
  expect(() => openRunFolder(embedded, shared)).toThrow('belongs to a run without --database');
  expect(() => openRunFolder(other)).toThrow('belongs to a run with --database');
});

test.each([
  [{ database: 'postgres://127.0.0.1/covey' }, 'go together'],
  [{ leaseSeconds: 3 }, 'need --database'],
  [{ database: 'postgres://127.0.0.1/covey', blobs: './folder' }, 'takes s3://BUCKET/PREFIX'],
])('%j is refused before anything is dialled', (options, problem) =>
  expect(runAsLeader(options, expect.unreachable)).rejects.toThrow(problem),
);
