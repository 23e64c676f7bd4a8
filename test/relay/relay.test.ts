import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ExactReplySum } from '../../federation/aggregation/exact-sum.js';
import { number, tensors } from '../../federation/fields.js';
import { parseInvitation } from '../../federation/invitation.js';
import { startRelay } from '../../relay/index.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { FederationHandlers } from '../../server/rpc/federation-handlers.js';
import { range } from '../../shared/math.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { encodeTree } from '../../shared/tensor/tree-codec.js';
import { gate, keptBy, recorder, serve, tally, totalOf } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { brief } from '../support/methods.js';
import { createVirtualClock } from '../support/virtual-clock.js';

/** Unless a test says otherwise, only the last reply of a task makes it send. */
async function relayTo(invitation, { out = join(scratch(), 'relay'), listen = '127.0.0.1:0', ...options } = {}) {
  const log = recorder();
  const relay = await startRelay({
    invitation: parseInvitation(invitation),
    out,
    listen,
    holdSeconds: 3600,
    onEvent: log.onEvent,
    ...options,
  });
  relay.stopped.catch(() => {});
  onTestFinished(() => relay.close().catch(() => {}));
  return { ...relay, ...log, out };
}

const invite = async (out, request) =>
  (await callAdmin(out, 'Invite', { uses: 9, validSeconds: 60, ...request })).invitation;

function spyOn(call) {
  const spy = vi.spyOn(FederationHandlers.prototype, call);
  onTestFinished(() => spy.mockRestore());
  return spy.mock.calls;
}

describe('a partial sum', () => {
  const fields = { x: tensors({ t: { dtype: 'float32', shape: [2] } }, { partial: true }), n: number() };
  const replies = range(6).map((i) => ({
    values: { x: i % 3 ? { t: float32([(-1) ** i * 1e7 + i / 3, 1e-5 * i]) } : {}, n: i / 7 },
    weight: 1 + i / 3,
  }));
  const sumOf = (some) => {
    const sum = new ExactReplySum(fields);
    for (const reply of some) sum.add(reply);
    return sum;
  };
  const figures = ({ totals }) => totals.map(({ weight, at }) => [weight, at(0), at(1)]);

  test('merges to the bits of the whole, with large terms and tensors that are left out', () => {
    const merged = sumOf(replies.slice(4));
    for (const some of [replies.slice(0, 1), replies.slice(1, 4)]) merged.merge(sumOf(some).encode(), some.length);
    expect(figures(merged)).toEqual(figures(sumOf(replies)));
  });

  const bits = (...values) => ({
    dtype: 'int32',
    shape: [2 * values.length],
    data: new Int32Array(Float64Array.from(values).buffer),
  });
  const good = { values: [bits(1, 2)], weight: [bits(5)] };
  test.each([
    ['NaN', [good, { ...good, values: [bits(Number.NaN)] }]],
    ['a fraction of a step', [good, { ...good, values: [bits(0.5)] }]],
    ['more than its replies could hold', [good, { ...good, values: [bits(2 ** 40)] }]],
    ['a weight of 0', [good, { values: [bits(1)], weight: [bits(0)] }]],
    ['a wrong length', [good, good]],
    ['a missing number', [good, null]],
    ['no list', { x: 1 }],
  ])('with %s is refused whole', (_, tree) => {
    const sum = sumOf(replies);
    expect(() => sum.merge(encodeTree(tree), 2)).toThrow(expect.objectContaining({ code: 'payload' }));
    expect(figures(sum)).toEqual(figures(sumOf(replies)));
  });
});

test.each([
  ['scaffold', {}, true],
  ['fedavg', { compression: 'int8' }, true],
  ['fedavg', { privacy: { secureAggregation: true } }, false],
  ['fedavg', { model: { name: 'mlp', hidden: [512] }, train: { freeze: 'fc1' } }, true],
  ['fedavg', { aggregation: 'median' }, false],
  ['fedpdm', {}, false],
])('%s with %j gives the same bits through two relays as with none', async (name, settings, addsUp) => {
  const run = async (relayed) => {
    const server = await serve({
      method: { name, ...brief[name] },
      model: { name: 'mlp', hidden: [8] },
      rounds: 2,
      clients: { count: 5, quorum: 5 },
      ...settings,
    });
    const relays = relayed ? [await relayTo(server.address), await relayTo(server.address)] : [];
    const kept = await Promise.all(
      [...'abcde'].map((id, i) => keptBy(server.client(id, { address: relays[[0, 1, 0, 2, 0][i]]?.address }))),
    );
    const { modelSha256, last } = await server.finished;
    return {
      outcome: [modelSha256, kept, last.metrics.accuracy],
      summed: relays[0]?.matching({ event: 'summed', task: 'train', replies: 3 }).length,
    };
  };
  const direct = await run(false);
  const relayed = await run(true);
  expect(relayed.outcome).toEqual(direct.outcome);
  expect(relayed.summed).toEqual(addsUp ? 2 : 0);
});

test('a large request is fetched once for all, the large replies go up as one, and the relay leaves when the run has ended', async () => {
  const method = tally({ length: 400_000 });
  const downloads = spyOn('download');
  const submits = spyOn('submit');
  const server = await serve({ rounds: 1, clients: { count: 3 } }, { method });
  const relay = await relayTo(server.address, { plugins: [method] });
  for (const id of 'abc') server.client(id, { address: relay.address });
  expect(await totalOf(server)).toBe(111);
  expect(downloads.length).toBe(1);
  expect(submits.length).toBe(1);
  await Promise.all([server.drain(), relay.stopped]);
});

test('a relay that lacks the method forwards, and one that has it refuses a bad reply by name', async () => {
  const method = tally();
  const server = await serve({ rounds: 1, clients: { count: 4 } }, { method });
  const knowing = await relayTo(server.address, { plugins: [method] });
  const bare = await relayTo(server.address);
  const garbled = (transport) => ({
    ...transport,
    submit: (request) => transport.submit({ ...request, reply: { ...request.reply, digest: '0' } }),
  });
  for (const [id, { address }] of Object.entries({ a: knowing, b: knowing, c: bare })) server.client(id, { address });
  server.client('d', { address: knowing.address, wrap: garbled });
  expect([
    await totalOf(server),
    server.matching({ event: 'refused' }),
    bare.matching({ event: 'forwarding' }).length,
  ]).toMatchObject([111, [{ client: 'd', reason: 'it does not match its digest' }], 1]);
});

test('replies that a relay held when it died are asked for again, and count once', async () => {
  const slow = gate();
  const method = tally({ during: ({ id }) => id === 'c' && slow.opened });
  const server = await serve({ rounds: 1, clients: { count: 3, quorum: 3 } }, { method });
  const first = await relayTo(server.address, { plugins: [method] });
  const clients = [...'abc'].map((id) => server.client(id, { address: first.address }));
  await Promise.all(clients.slice(0, 2).map(({ sees }) => sees({ event: 'accepted' })));
  await first.close();
  await relayTo(server.address, { plugins: [method], out: first.out, listen: first.address });
  slow.open();
  expect(await totalOf(server)).toBe(111);
  expect(await Promise.all(clients.map(keptBy))).toEqual(range(3).map(() => ({ rounds: [1] })));
});

test('past the deadline a sum counts whole, though its first reply would have made the quorum', async () => {
  const clock = createVirtualClock();
  const late = gate();
  const method = tally({ during: ({ id }) => (id === 'd' ? new Promise(() => {}) : id === 'c' && late.opened) });
  const server = await serve({ rounds: 1, clients: { count: 4, quorum: 1, deadlineSeconds: 1 } }, { method, clock });
  const relay = await relayTo(server.address, { plugins: [method] });
  const [a] = [...'abc'].map((id) => server.client(id, { address: relay.address }));
  server.client('d');
  await a.sees({ event: 'accepted' });
  clock.advance(1000);
  late.open();
  expect([await totalOf(server), server.matching({ event: 'round' })]).toMatchObject([111, [{ clients: 3 }]]);
});

test('a reply is held no longer than the relay is told', async () => {
  const method = tally({ during: ({ id }) => id === 'b' && server.sees({ event: 'answered' }) });
  const server = await serve({ rounds: 1, clients: { count: 2 } }, { method });
  const relay = await relayTo(server.address, { plugins: [method], holdSeconds: 0.01 });
  for (const id of 'ab') server.client(id, { address: relay.address });
  expect(await totalOf(server)).toBe(11);
  expect(relay.matching({ event: 'summed', replies: 1 }).length).toBe(2);
});

test('only an invitation for a relay lets a site speak for others, never for an enrolled site, and revoking it bars all its clients', async () => {
  const method = tally({ during: ({ id }) => id !== 'a' && new Promise(() => {}) });
  const server = await serve({ rounds: 1, clients: { count: 3, quorum: 1 } }, { method, inviteOnly: true });
  const plain = await invite(server.out);
  const forRelay = await invite(server.out, { forRelay: true, name: 'hub', uses: 1 });
  await expect((await relayTo(plain)).stopped).rejects.toThrow('covey invite --relay');
  await server.client('a', { address: plain }).sees({ event: 'connected' });

  const relay = await relayTo(forRelay, { plugins: [method], inviteOnly: true });
  const address = await invite(relay.out);
  const bare = { address: relay.address };
  await expect(server.client('b', bare).done).rejects.toThrow('invited sites only');
  await expect(server.client('a', { address }).done).rejects.toThrow('not enrolled as "a"');
  await Promise.all([...'bc'].map((id) => server.client(id, { address }).sees({ event: 'started' })));
  await callAdmin(server.out, 'Revoke', { site: 'hub' });
  expect(await totalOf(server)).toBe(1);
  await expect(relay.stopped).rejects.toThrow('revoked');
});
