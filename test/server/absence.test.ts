import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { gate, keptBy, serve, tally, totalOf } from '../support/federation.js';
import { proxy } from '../support/proxy.js';

/** Large enough to travel in chunks both ways. */
const length = 400_000;
const never = () => new Promise(() => {});

describe.each(['download', 'training', 'upload', 'submit'])('a client that fails during its %s', (phase) => {
  /** Joins c through a proxy, and does `harm` when it reaches the phase. From then on that client does nothing. */
  async function withFailingClient(clients, harm) {
    let strike = () => {};
    let struck = false;
    const fail = () => {
      struck = true;
      strike();
      return never();
    };
    const method = tally({ length, during: async ({ id }) => id === 'c' && phase === 'training' && !struck && fail() });
    const server = await serve({ rounds: 1, clients: { count: 3, ...clients } }, { method });
    const link = await proxy(server.address);
    const failing = {
      download: () => ({ [Symbol.asyncIterator]: () => ({ next: fail }) }),
      upload: fail,
      submit: fail,
    };
    const victim = server.client('c', {
      address: link.address,
      wrap: (transport) => (phase in failing ? { ...transport, [phase]: failing[phase] } : transport),
    });
    strike = () => harm(victim, link);
    server.client('a');
    server.client('b');
    return server;
  }

  test.each([
    ['killed', (victim) => victim.kill()],
    ['frozen', (_, link) => link.freeze()],
    ['cut off', (_, link) => link.cut()],
  ])('%s: the round commits at its deadline, with the quorum', async (_, harm) => {
    const server = await withFailingClient({ quorum: 2, deadlineSeconds: 0.3 }, harm);
    expect(await totalOf(server)).toBe(11);
    expect(server.matching({ event: 'round' })).toMatchObject([{ clients: 2 }]);
  });

  test('below quorum: the server says who is missing, and goes on when it returns', async () => {
    const struck = gate();
    const server = await withFailingClient({ quorum: 3, deadlineSeconds: 0.3 }, (victim) => struck.open(victim.kill()));
    await struck.opened;
    let notices = 0;
    while (!(await server.sees({ event: 'waiting' }, ++notices)).missing.includes('c'));
    expect(server.matching({ event: 'round' })).toEqual([]);
    server.client('c');
    expect(await totalOf(server)).toBe(111);
  });
});

test('a client that leaves does not close the round, a newcomer is not part of it, and nobody counts twice', async () => {
  const training = gate();
  const finish = gate();
  const method = tally({
    async during({ id }) {
      if (id !== 'b') return;
      training.open();
      await finish.opened;
    },
  });
  const server = await serve({ rounds: 1, clients: { count: 2, quorum: 1 } }, { method });
  const a = server.client('a');
  const b = server.client('b');
  await Promise.all([a.sees({ event: 'accepted' }), training.opened]);

  a.kill();
  b.kill();
  await server.sees({ event: 'left', present: 0 });
  for (const id of ['a', 'c']) await server.client(id).sees({ event: 'connected' });
  expect(server.matching({ event: 'round' })).toEqual([]);

  finish.open();
  server.client('b');
  expect(await totalOf(server)).toBe(11);
});

test('a restarted client keeps its name and private state, though its old connection is half open', async () => {
  const second = gate();
  let first = true;
  const method = tally({
    during: async ({ round }) => {
      if (round !== 2 || !first) return;
      first = false;
      second.open();
      await never();
    },
  });
  const server = await serve({ rounds: 3, clients: { count: 1 } }, { method, heartbeatMs: 60_000 });
  const link = await proxy(server.address);
  const old = server.client('a', { address: link.address });
  await second.opened;
  link.freeze();
  old.kill();

  expect(await keptBy(server.client('a'))).toEqual({ rounds: [1, 2, 3] });
  expect(await totalOf(server)).toBe(3);
  expect(readdirSync(join(server.homes, 'a', 'runs', server.runId))).toHaveLength(1);
});

test('the private state behind a reply that came too late is rolled back', async () => {
  const server = await serve({ rounds: 3, clients: { count: 2, quorum: 1, deadlineSeconds: 3 } }, { method: tally() });
  const late = (transport) => ({
    ...transport,
    async submit(request) {
      if (request.assignmentId.startsWith('2-')) await server.sees({ event: 'round', round: 2 });
      return transport.submit(request);
    },
  });
  const clients = [server.client('a'), server.client('b', { wrap: late })];
  expect(await Promise.all(clients.map(keptBy))).toEqual([{ rounds: [1, 2, 3] }, { rounds: [1, 3] }]);
  expect(await totalOf(server)).toBe(23);
  expect(clients[1].matching({ event: 'late' })).toMatchObject([{ round: 2 }]);
});

test('a client that stops its heartbeat is no longer here', async () => {
  const server = await serve({ clients: { count: 2 } }, { heartbeatMs: 20 });
  await server.puppet('a').welcomed;
  expect(await server.sees({ event: 'left' })).toMatchObject({ clients: ['a'], present: 0 });
});

test('a round samples perRound of the clients, and not always the same', async () => {
  const server = await serve({ rounds: 8, clients: { count: 4, perRound: 2 } }, { method: tally() });
  for (const id of 'abcd') server.client(id);
  const turns = [...String(await totalOf(server))].map(Number);
  expect(server.matching({ event: 'round', clients: 2 })).toHaveLength(8);
  expect(turns.filter((count) => count > 0 && count < 8)).toHaveLength(4);
});
