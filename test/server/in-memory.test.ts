import { expect, test } from 'vitest';
import { DisconnectedError } from '../../client/transport/transport.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { keptBy, serve, serveInMemory, tally, totalOf } from '../support/federation.js';

// Long enough that requests are downloaded and replies uploaded, in several chunks.
const method = tally({ length: 600_000 });

async function runTwoClients(server) {
  const kept = await Promise.all([...'ab'].map((id) => keptBy(server.client(id))));
  return { kept, modelSha256: (await server.finished).modelSha256 };
}

test('a run in memory ends as one over gRPC does', async () => {
  const job = { rounds: 2, clients: { count: 2 } };
  const overGrpc = await runTwoClients(await serve(job, { method }));
  expect(await runTwoClients(await serveInMemory(job, { method }))).toEqual(overGrpc);
});

test('a second server resumes from the storage of the first', async () => {
  const first = await serveInMemory({ rounds: 1, clients: { count: 2 } }, { method });
  await runTwoClients(first);
  await first.close();
  const { out, homes } = first;
  const second = await serveInMemory({ rounds: 2, clients: { count: 2 } }, { method, out, homes });
  expect(second.resumedAfter).toBe(1);
  expect((await runTwoClients(second)).kept).toEqual([{ rounds: [1, 2] }, { rounds: [1, 2] }]);
  expect(await totalOf(second)).toBe(22);
});

test('a call that the server turns down is an input error', async () => {
  const server = await serveInMemory({});
  await expect(server.puppet('a', { protocolVersion: 0 }).welcomed).rejects.toMatchObject({ code: 'input' });
});

test('open and later calls fail as on a broken connection once the server has closed', async () => {
  const server = await serveInMemory({});
  const { transport, welcomed, next } = server.puppet('a');
  await welcomed;
  await server.close();
  await expect(next('end')).rejects.toThrow(DisconnectedError);
  await expect(transport.getJob({ protocolVersion: PROTOCOL_VERSION })).rejects.toThrow(DisconnectedError);
});
