import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findMethod } from '../../jobs/resolve.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { fruitData, gate, keptBy, recorder, serveInMemory } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

/** A built-in method whose clients' training passes through `around`. */
async function watched(name, around) {
  const base = await findMethod(name);
  const create = (setup) => {
    const method = base.create(setup);
    const { run } = method.tasks[0];
    method.tasks[0].run = (request, client) => around(client, () => run(request, client), request);
    return method;
  };
  return { ...base, create };
}

test('with everyone in the buffer and equal data, it is FedAvg', async () => {
  const modelOf = async (method, rounds = 3) => {
    const server = await serveInMemory({
      rounds,
      method,
      model: { name: 'mlp', hidden: [8], batchNorm: true },
      clients: { count: 3 },
    });
    for (const id of 'abc') server.client(id);
    return (await server.finished).model;
  };
  const buffered = await modelOf({ name: 'fedbuff', buffer: 3 });
  const averaged = await modelOf('fedavg');
  expect(norm(subtract(buffered, averaged)) / norm(subtract(averaged, await modelOf('fedavg', 1)))).toBeLessThan(1e-5);
});

/**
 * Client a adds 1 to the first bias in each round. Client b, asked in round 1, adds 100 once round 4 has been asked
 * for.
 */
async function withStraggler(options, job) {
  const late = gate();
  const never = gate();
  const method = await watched('fedbuff', async ({ id, round }, _, { weights }) => {
    if (id === 'a' && round === 4) late.open();
    if (round >= 4 && id === (options.maxStaleness ? 'b' : 'a')) await never.opened;
    if (id === 'b' && round === 1) await late.opened;
    const delta = { weight: float32(new Float32Array(9), [3, 3]), bias: float32([id === 'a' ? 1 : 100, 0, 0]) };
    return { reply: { delta, loss: weights.bias.data[0] }, state: { round } };
  });
  const own = { data: join(scratch({ 'test.csv': fruitCsv(20, 1) }), 'test.csv') };
  const server = await serveInMemory(
    {
      rounds: 4,
      method: { name: 'fedbuff', buffer: 1, ...options },
      model: 'linear',
      clients: { count: 2 },
      server: own,
      ...job,
    },
    { method },
  );
  const [, b] = [...'ab'].map((id) => server.client(id));
  const { model } = await server.finished;
  never.open();
  const rounds = server.matching({ event: 'round' }).map(({ metrics }) => metrics);
  return {
    gain: model.bias.data[0] - rounds[0].trainLoss,
    ages: rounds.map(({ staleness }) => staleness),
    kept: await keptBy(b),
  };
}

test('a reply from three rounds back counts half, and its private state holds', async () => {
  expect(await withStraggler({}, { compression: 'fp16' })).toEqual({
    gain: expect.closeTo(53, 4),
    ages: [0, 0, 0, 3],
    kept: { round: 1 },
  });
});

test('one that is too stale is withdrawn', async () => {
  expect(await withStraggler({ maxStaleness: 2 })).toEqual({
    gain: expect.closeTo(4, 4),
    ages: [0, 0, 0, 0],
    kept: undefined,
  });
});

test('it fails with the reason if too many replies are refused', async () => {
  const method = await watched('fedbuff', () => Promise.reject(new Error('no')));
  const server = await serveInMemory({ method: 'fedbuff', clients: { count: 2 } }, { method });
  for (const id of 'ab') server.client(id);
  await expect(server.finished).rejects.toThrow('a buffer of 1 cannot be filled');
});

/**
 * The virtual time at which a method first reaches the target, when site d takes 10 for a task and the others 1. The
 * clock moves on only when the server is waiting and every site is either at work or has answered.
 */
async function timeToTarget(method, replies, target) {
  const log = recorder();
  const sleepers = [];
  const ids = [...'abcd'];
  let now = 0;
  const definition = await watched(method.name, async ({ id }, train) => {
    const alarm = gate();
    sleepers.push({ at: now + (id === 'd' ? 10 : 1), id, ...alarm });
    log.onEvent({ event: 'asleep' });
    await alarm.opened;
    return train();
  });
  const job = {
    rounds: 1000,
    method,
    model: 'linear',
    clients: { count: 4 },
    train: { batchSize: 16, optimizer: { name: 'sgd', lr: 0.02, momentum: 0 } },
    server: { data: join(scratch({ 'test.csv': fruitCsv(200, 1) }), 'test.csv') },
  };
  const server = await serveInMemory(job, { method: definition });
  for (const id of ids) server.client(id, { data: fruitData(id), onEvent: log.onEvent });
  for (let round = 1; ; round++) {
    await log.sees({ event: 'asleep' }, ids.length + replies * (round - 1));
    for (let i = 1; i <= replies; i++) {
      const next = sleepers.sort((a, b) => a.at - b.at || a.id.localeCompare(b.id)).shift();
      now = next.at;
      next.open();
      await log.sees({ event: 'accepted' }, replies * (round - 1) + i);
    }
    if ((await server.sees({ event: 'round', round })).metrics.loss < target) return now;
  }
}

test('with one site ten times slower, it reaches the target in under half the time of FedAvg', async () => {
  const buffered = await timeToTarget({ name: 'fedbuff', buffer: 2 }, 2, 0.7);
  const synchronous = await timeToTarget({ name: 'fedavg' }, 4, 0.7);
  expect(synchronous).toBeGreaterThan(50);
  expect(buffered).toBeLessThan(synchronous / 2);
});
