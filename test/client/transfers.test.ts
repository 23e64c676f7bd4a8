import { once } from 'node:events';
import { connect } from 'node:http2';
import { expect, onTestFinished, test } from 'vitest';
import { DisconnectedError } from '../../client/transport/transport.js';
import { CHUNK_BYTES } from '../../federation/wire.js';
import { Engine } from '../../kernels/engine.js';
import { openThreadBackend } from '../../kernels/node/backend-thread.js';
import { range } from '../../shared/math.js';
import { zeros } from '../../shared/tensor/tensor.js';
import { gate, serve, tally, totalOf } from '../support/federation.js';
import { proxy } from '../support/proxy.js';

const oneRound = { rounds: 1, clients: { count: 1 } };
const MIB = 2 ** 20;

test.each(['up', 'down'])('a transfer %s that is cut at 90% resumes there', async (direction) => {
  const size = 20 * MIB;
  const server = await serve(oneRound, { method: tally({ length: size / 4 }) });
  let cuts = 0;
  const link = await proxy(server.address, {
    bytesPerMs: 30_000,
    onTraffic: (traffic) => traffic[direction] > 0.9 * size && cuts++ === 0 && traffic.cut(),
  });
  const client = server.client('a', { address: link.address });
  expect(await totalOf(server)).toBe(1);
  expect(client.matching({ event: 'connected' })).toHaveLength(2);
  expect(link[direction]).toBeLessThan(size + 3 * MIB);
});

test('a transfer that outlasts every timer of the connection is not timed out', async () => {
  // Each direction takes 3 s, and a heartbeat may go unanswered for 2.
  const server = await serve(oneRound, { method: tally({ length: 150_000 }), heartbeatMs: 500 });
  const client = server.client('a', { address: (await proxy(server.address, { bytesPerMs: 200 })).address });
  expect(await totalOf(server)).toBe(1);
  expect(client.matching({ event: 'disconnected' })).toEqual([]);
});

test('a reply whose acknowledgement is lost counts once', async () => {
  const finish = gate();
  const server = await serve(
    { rounds: 1, clients: { count: 2 } },
    { method: tally({ length: 400_000, during: ({ id }) => id === 'b' && finish.opened }) },
  );
  const verdicts = [];
  const loseAcknowledgements = (transport) => ({
    ...transport,
    async submit(request) {
      for (const { verdict } of await Promise.all([transport.submit(request), transport.submit(request)]))
        verdicts.push(verdict);
      throw new DisconnectedError('the acknowledgement was lost');
    },
  });
  const client = server.client('a', { wrap: loseAcknowledgements });
  server.client('b');
  await client.sees({ event: 'connected' }, 2);
  finish.open();
  expect(await totalOf(server)).toBe(11);
  expect(verdicts).toEqual(['VERDICT_ACCEPTED', 'VERDICT_ACCEPTED']);
});

test('a long step behind a proxy that drops idle connections is computed once, and accepted', async () => {
  const dropped = gate();
  const training = gate();
  let runs = 0;
  const method = tally({
    during() {
      runs++;
      training.open();
      return dropped.opened;
    },
  });
  // The heartbeat is too slow for this proxy, so the connection really is lost.
  const server = await serve(oneRound, { method, heartbeatMs: 60_000 });
  const link = await proxy(server.address, { idleMs: 300 });
  const client = server.client('a', { address: link.address });
  await training.opened;
  await client.sees({ event: 'connected' }, 3);
  dropped.open();
  expect(await totalOf(server)).toBe(1);
  expect(runs).toBe(1);
  expect(link.droppedIdle).toBeGreaterThanOrEqual(2);
});

test('heartbeats go on while one step is computed', async () => {
  const engine = new Engine(await openThreadBackend('cpu'));
  let beats = 0;
  let beatsDuringStep = 0;
  const method = tally({
    async during({ compute }) {
      const workspace = await compute.load({ w: zeros({ dtype: 'float32', shape: [1536, 1536] }) });
      const step = workspace.step({}, (_, trace) => ({
        sum: range(20)
          .reduce((w) => w.matmul(w), trace.variable('w'))
          .sum(),
      }));
      await step({});
      const before = beats;
      await step({});
      beatsDuringStep = beats - before;
    },
  });
  const server = await serve(oneRound, { method, heartbeatMs: 50 });
  const countHeartbeats = (transport) => ({
    ...transport,
    heartbeat: (request) => transport.heartbeat(request).then(() => beats++),
  });
  await server.client('a', { engine, wrap: countHeartbeats }).done;
  await engine.close();
  expect(beatsDuringStep).toBeGreaterThanOrEqual(3);
});

test("a whole chunk of an upload fits the server's flow-control windows", async () => {
  const server = await serve({ rounds: 1 });
  const session = connect(`http://${server.address}`);
  onTestFinished(() => session.destroy());
  const [settings] = await once(session, 'remoteSettings');
  await new Promise((resolve) => session.ping(resolve));
  expect(settings.initialWindowSize).toBeGreaterThan(CHUNK_BYTES);
  expect(session.state.remoteWindowSize).toBeGreaterThan(CHUNK_BYTES);
});
