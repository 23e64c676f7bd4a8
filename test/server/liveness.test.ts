// The rule of a round, with real clients. test/model/schedules.test.ts plays it against random schedules.
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { failing, gate, keptBy, serveInMemory, tally, totalOf, upTo } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { createVirtualClock } from '../support/virtual-clock.js';

/** A server whose deadlines pass only when the test says, and whose sessions never expire. */
async function serveOnClock(job, options) {
  const clock = createVirtualClock();
  const server = await serveInMemory(job, { method: tally(), clock, heartbeatMs: 1e6, ...options });
  const leave = async (client, name) => {
    const earlier = server.matching({ event: 'left', clients: name }).length;
    client.kill();
    await server.sees({ event: 'left', clients: name }, earlier + 1);
  };
  const untilStatus = async (pattern) => {
    while (!pattern.test(server.run.waitNote)) await setImmediate();
    return server.run.waitNote;
  };
  return { ...server, clock, leave, untilStatus };
}

/** A `wrap` for a client that hears nothing of the assignments that `isMissed` picks. */
const missing = (isMissed) => (transport) => ({
  ...transport,
  async *join(request) {
    for await (const event of transport.join(request))
      if (!(event.assignment && isMissed(event.assignment))) yield event;
  },
});

test('past its deadline and below quorum, a round is drawn again from those who are here', async () => {
  const server = await serveOnClock({ rounds: 1, clients: { count: 2, deadlineSeconds: 2 } });
  const a = server.client('a');
  const b = server.client('b', { wrap: missing(() => true) });
  await a.sees({ event: 'accepted' });
  await server.leave(b, 'b');
  expect(server.run.waitNote).toMatch(/1 more client\. Missing: b\. At its deadline of 2\.0 s/);

  server.clock.advance(2000);
  expect(await server.untilStatus(/deadline has passed/)).toContain('drawn again with 1 more client.');
  server.client('c');
  expect(await totalOf(server)).toBe(101);
  expect(await keptBy(a)).toEqual({ rounds: [1] });
  expect(server.matching({ event: 'warning' })).toMatchObject([
    { message: expect.stringContaining('b did not answer') },
  ]);
});

test('if every client is slower than the deadline, redraws lengthen it', async () => {
  const slow = gate();
  const method = tally({ during: () => slow.opened });
  const server = await serveOnClock({ rounds: 1, clients: { count: 2, perRound: 1, deadlineSeconds: 2 } }, { method });
  await Promise.race([...'ab'].map((id) => server.client(id).sees({ event: 'started' })));
  server.clock.advance(2000);
  expect((await server.sees({ event: 'warning' })).message).toContain('deadline is now 4.0 s');
  slow.open();
  expect([1, 10]).toContain(await totalOf(server));
});

test('a round whose replies are refused is drawn again, and fails if that keeps happening', async () => {
  const job = { rounds: 6, clients: { count: 3, perRound: 2 } };
  const server = await serveOnClock(job);
  for (const id of 'abc') server.client(id, id === 'c' ? { wrap: failing } : {});
  expect(await totalOf(server)).toBe(66);
  expect(server.matching({ event: 'refused' }).length).toBeGreaterThan(0);

  const hopeless = await serveOnClock({ rounds: 1, clients: { count: 8, perRound: 1 } });
  for (const id of 'abcdefgh') hopeless.client(id, { wrap: failing });
  await expect(hopeless.finished).rejects.toThrow('the quorum of 1 cannot be met');
  expect(hopeless.matching({ event: 'refused' })).toHaveLength(4);
});

test('an endless run waits for a refused site, says why, and takes it again once it has rejoined', async () => {
  const server = await serveOnClock({ rounds: 'forever', clients: { count: 2 } });
  server.client('a');
  const broken = server.client('b', { wrap: failing });
  expect(await server.untilStatus(/Refused/)).toContain('Refused until they join again: b, since it is gone.');
  await server.leave(broken, 'b');
  server.client('b');
  expect(await server.sees({ event: 'round' })).toMatchObject({ round: 1, clients: 2 });
});

/** Three sites, of which c leaves while round 1 waits for a. */
async function withSiteAwayAfterRound1(job) {
  const slow = gate();
  const method = tally({ during: ({ id }) => id === 'a' && slow.opened });
  const server = await serveOnClock({ rounds: 2, clients: { count: 3 }, ...job }, { method });
  const [a, b, c] = [...'abc'].map((id) => server.client(id));
  await c.sees({ event: 'accepted' });
  await server.leave(c, 'c');
  slow.open();
  await server.sees({ event: 'round', round: 1 });
  return { server, healthy: [a, b] };
}

test('a job that wants every site waits out the grace period for one that restarts', async () => {
  const { server } = await withSiteAwayAfterRound1({ schedule: { graceSeconds: 10 } });
  expect(await server.untilStatus(/Round 2/)).toMatch(/Missing: c\. It opens without them .* 10 s/);
  server.clock.advance(9000);
  server.client('c');
  expect(await totalOf(server)).toBe(222);
});

test('and goes on without one that stays away', async () => {
  const { server } = await withSiteAwayAfterRound1({ schedule: { graceSeconds: 10 } });
  await server.untilStatus(/Round 2/);
  server.clock.advance(10_000);
  expect(await totalOf(server)).toBe(122);
});

const secure = { privacy: { secureAggregation: true }, schedule: { graceSeconds: 0, intervalSeconds: 1 } };

test('a secure round waits for a third site, and the two that are here stay', async () => {
  const server = await serveOnClock({ rounds: 2, clients: { count: 3 }, ...secure });
  const [a, b, c] = [...'abc'].map((id) => server.client(id));
  await server.sees({ event: 'round', round: 1 });
  await server.leave(c, 'c');
  server.clock.advance(1000);
  expect(await server.untilStatus(/Missing/)).toBe(
    'Round 2 is waiting for 1 more client. Missing: c. It opens when 3 can be drawn.',
  );
  server.client('c');
  expect(await totalOf(server)).toBe(222);
  await Promise.all([a.done, b.done]);
});

test('once a secure sum has begun to open, its round is drawn again only from sites that were not in it', async () => {
  const server = await serveOnClock({ rounds: 1, clients: { count: 3, deadlineSeconds: 1 }, ...secure });
  for (const id of 'abc') server.client(id, { wrap: upTo(id === 'c' ? 'unmask' : 'none', server.onEvent) });
  await server.sees({ event: 'said', stage: 'unmask' }, 2);
  for (const id of 'de') await server.client(id).sees({ event: 'connected' });
  server.clock.advance(1000);
  expect(await server.untilStatus(/deadline has passed/)).toContain('1 more client from outside its secure sum');
  server.client('f');
  expect(await totalOf(server)).toBe(111_000);
});

test('the secure sum of statistics is drawn again too', async () => {
  const server = await serveOnClock({ rounds: 1, clients: { count: 3, deadlineSeconds: 1 }, ...secure });
  const [a, b] = [...'ab'].map((id) => server.client(id));
  const c = server.client('c', { wrap: missing(() => true) });
  await Promise.all([a, b].map((client) => client.sees({ event: 'accepted' })));
  await server.leave(c, 'c');
  server.clock.advance(1000);
  server.client('d');
  expect(await totalOf(server)).toBe(1011);
});

test('a secret cohort is never drawn again: at its deadline it goes on with whoever has answered', async () => {
  const privacy = { dp: { noiseMultiplier: 0.01, clipNorm: 1 } };
  const data = `${scratch({ 'public.csv': fruitCsv(30, 9) })}/public.csv`;
  const clients = { count: 4, perRound: 3, deadlineSeconds: 1 };
  const server = await serveOnClock({ rounds: 8, clients, privacy, server: { data } });
  for (const id of 'abcd') server.client(id, { wrap: missing(() => true) });
  await server.sees({ event: 'joined', present: 4 });
  while (!server.run.end) {
    server.clock.advance(1000);
    await setImmediate();
  }
  expect(server.matching({ event: 'round', clients: 0 })).toHaveLength(8);
  const warnings = server.matching({ event: 'warning' }).map(({ message }) => message);
  expect(warnings.filter((message) => message.includes('drawn again'))).toEqual([]);
  expect(warnings.some((message) => message.includes('is only noise'))).toBe(true);
});

test('a buffered run does not wait for the scores of a contributor that has left', async () => {
  const job = { rounds: 5, method: { name: 'fedbuff', buffer: 2 }, model: 'linear', clients: { count: 4 } };
  const server = await serveOnClock(job, { method: undefined });
  const leaveAtEvaluation = ({ task }) => {
    if (task === 'evaluate-pooled') d.kill();
    return task === 'evaluate-pooled';
  };
  const d = server.client('d', { wrap: missing(leaveAtEvaluation) });
  // The others hold back until d has replied, so that it is among the first round's contributors.
  const afterD = (transport) => ({
    ...transport,
    submit: (request) => d.sees({ event: 'accepted' }).then(() => transport.submit(request)),
  });
  for (const id of 'abc') server.client(id, { wrap: afterD });
  expect((await server.finished).last.round).toBe(5);
  expect(Object.keys(server.matching({ event: 'round' })[0].clientMetrics)).toHaveLength(1);
});

test('a round that nobody can score is committed without scores', async () => {
  const server = await serveOnClock(
    { rounds: 1, model: 'linear', clients: { count: 1, deadlineSeconds: 1 } },
    { method: undefined },
  );
  const asked = gate();
  server.client('a', { wrap: missing(({ task }) => task === 'evaluate-pooled' && !asked.open()) });
  await asked.opened;
  server.clock.advance(1000);
  expect(Object.keys((await server.finished).last.metrics)).toEqual(['trainLoss']);
  expect(server.matching({ event: 'warning' })[0].message).toContain('It has no scores');
});

test('over-selection closes a round on the first replies', async () => {
  const job = { rounds: 3, clients: { count: 4, perRound: 2 }, schedule: { overSelection: 2 } };
  const server = await serveOnClock(job);
  for (const id of 'abcd') server.client(id, 'cd'.includes(id) ? { wrap: missing(() => true) } : {});
  expect(await totalOf(server)).toBe(33);
});

test('rounds open no sooner than the interval apart, also across a restart', async () => {
  const job = { rounds: 'forever', clients: { count: 1 }, schedule: { intervalSeconds: 3600 } };
  const server = await serveOnClock(job);
  server.client('a');
  expect(await server.untilStatus(/Round 2/)).toContain('at least 1 h 0 min apart');
  server.clock.advance(3_600_000);
  await server.untilStatus(/Round 3/);
  await server.close();

  const restarted = await serveOnClock(job, { out: server.out, homes: server.homes });
  await restarted.client('a').sees({ event: 'connected' });
  expect(await restarted.untilStatus(/Round 3/)).toContain('apart');
  expect(restarted.run.last.round).toBe(2);
});
