import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { expect, test } from 'vitest';
import { decodeTensorFile } from '../../domains/model-file.js';
import { float32, int32 } from '../../methods/index.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { encodeTree } from '../../shared/tensor/tree-codec.js';
import { serve, tableOf, tally, totalOf } from '../support/federation.js';
import { fruitCsv } from '../support/files.js';

const payloadOf = (content) => ({ content, size: content.length, digest: sha256Sync(content) });
const reply = (sums, weight = 1) => payloadOf(encodeTree({ values: { sums }, weight }));
const good = { total: float32([100, 100]) };

test.each([
  ['NaN', reply({ total: float32([100, Number.NaN]) }), 'tensor "sums/total" holds NaN or infinity'],
  ['infinity', reply({ total: float32([Infinity, 100]) }), 'holds NaN or infinity'],
  ['a wrong shape', reply({ total: float32([100, 100], [2, 1]) }), 'is float32[2, 1], not float32[2]'],
  ['a wrong type', reply({ total: int32([100, 100]) }), 'is int32[2], not float32[2]'],
  ['a missing tensor', reply({}), 'tensor "sums/total" is missing'],
  ['an extra tensor', reply({ ...good, more: float32([1]) }), 'tensor "sums/more" is not expected'],
  ['a weight of zero', reply(good, 0), 'its weight is not a number above 0'],
  ['a negative weight', reply(good, -1), 'its weight is not a number above 0'],
  ['a wrong digest', { ...reply(good), digest: sha256Sync('other') }, 'does not match its digest'],
  ['no tensors at all', payloadOf(Buffer.from('not safetensors')), 'not valid safetensors'],
  ['an absurd size', { digest: sha256Sync('huge'), size: 2 ** 40 }, 'it is larger than'],
])('a reply with %s is refused for good, with client and reason, and the rest go on', async (_, bad, reason) => {
  const server = await serve({ rounds: 1, clients: { count: 3 } }, { method: tally() });
  const { transport, next } = server.puppet('c');
  server.client('a');
  server.client('b');
  const to = { clientId: 'c', assignmentId: (await next('assignment')).id };
  const refusal = { verdict: 'VERDICT_REFUSED', reason: expect.stringContaining(reason) };
  expect(await transport.submit({ ...to, reply: bad })).toEqual(refusal);
  expect(await transport.submit({ ...to, reply: reply(good) })).toEqual(refusal);
  expect(await totalOf(server)).toBe(11);
  expect(server.matching({ event: 'refused' })).toMatchObject([{ client: 'c', reason: refusal.reason }]);
});

test('a non-finite model is never committed: the run fails with its cause, and can go on afterwards', async () => {
  const honest = tally();
  const diverging = {
    ...honest,
    create() {
      const method = honest.create();
      return {
        ...method,
        round: (state, federation) =>
          federation.round === 2 ? { sums: { total: float32([Number.NaN, 0]) } } : method.round(state, federation),
      };
    },
  };
  const job = { rounds: 3, clients: { count: 1 } };
  const first = await serve(job, { method: diverging });
  const cause = 'Round 2 failed: "sums/total" came out as NaN or infinity';
  await expect(first.client('a').done).rejects.toThrow(cause);
  await expect(first.finished).rejects.toThrow(cause);
  expect(await readStatus(first.out)).toMatchObject({
    state: 'failed',
    failure: expect.stringContaining(cause),
    history: [{ round: 1 }],
  });
  const saved = decodeTensorFile(readFileSync(join(first.out, 'model.safetensors')), 'the model');
  expect([...saved.tensors.total.data]).toEqual([1, 1]);
  await first.close();

  const second = await serve(job, { method: honest, out: first.out, homes: first.homes });
  expect((await readStatus(first.out)).state).toBe('running');
  second.client('a');
  expect(await totalOf(second)).toBe(3);
});

test("a handler's error stays on its client", async () => {
  const method = tally({ during: () => Promise.reject(new Error('row 7 of patients.csv')) });
  const server = await serve({ clients: { count: 1 } }, { method });
  const client = server.client('a');
  await expect(server.finished).rejects.toThrow(
    'the quorum of 1 cannot be met. The last was from a: the task failed on the client',
  );
  expect((await client.sees({ event: 'refused' })).reason).toBe('row 7 of patients.csv');
  expect(JSON.stringify(server.events)).not.toContain('patients');
});

test('a name belongs to its key', async () => {
  const server = await serve({ clients: { count: 1 } }, { method: tally() });
  const { id } = await server.puppet('a').next('assignment');
  const impostor = server.puppet('a', { key: 'x'.repeat(32) });
  await expect(impostor.welcomed).rejects.toThrow('The name "a" belongs to another key');
  await expect(impostor.transport.submit({ clientId: 'a', assignmentId: id, reply: reply(good) })).rejects.toThrow(
    'belongs to another key',
  );
});

test.each([
  [{ protocolVersion: 0 }, 'The server speaks protocol 1 and the client 0. Upgrade the client.'],
  [{ methodVersion: 2 }, 'version 1 of "fedavg" and the client 2. Upgrade the server.'],
  [{ clientIds: ['../a'] }, 'A name has 1 to 64 letters'],
  [{ descriptionJson: '{' }, 'missing or malformed'],
  [{ key: 'short' }, 'Send a key'],
])('joining with %j gets a clear answer', async (request, answer) => {
  await expect((await serve({})).puppet('a', request).welcomed).rejects.toThrow(answer);
});

test('a site that shares no column is turned away, and the run is none the worse', async () => {
  const server = await serve({ rounds: 1, clients: { count: 2 } });
  await server.client('a').sees({ event: 'connected' });
  const train = tableOf(fruitCsv(20, 1, { columns: ['farm', 'fruit'] }));
  await expect(server.client('b', { data: { train } }).done).rejects.toMatchObject({
    code: 'input',
    message: expect.stringContaining('it lacks the columns "grams", "acid", "noise"'),
  });
  server.client('b');
  expect((await server.finished).last.clients).toBe(2);
});

test('the standard health service answers', async () => {
  const client = new (grpc.makeClientConstructor(healthService, 'Health'))(
    (await serve({})).address,
    grpc.credentials.createInsecure(),
  );
  const answer = await new Promise((resolve) =>
    client.check({ service: 'covey.v1.FederationService' }, (error, response) => resolve(error ?? response)),
  );
  client.close();
  expect(answer).toEqual({ status: 'SERVING' });
});
