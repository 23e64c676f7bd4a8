import { expect, test } from 'vitest';
import { buildStageFields } from '../../federation/secure/messages.js';
import { encodeRequest } from '../../federation/wire.js';
import { findMethod, listMethodNames } from '../../jobs/resolve.js';
import { pickBy } from '../../shared/objects.js';
import { collectTensors, decodeTree } from '../../shared/tensor/tree-codec.js';
import { failing, keptBy, serve, serveInMemory, tally, totalOf, upTo } from '../support/federation.js';
import { brief, runMethod } from '../support/methods.js';
import { runOnRankings } from '../support/rankings.js';
import { runOnRiddles } from '../support/riddles.js';
import { createVirtualClock } from '../support/virtual-clock.js';

const privacy = { secureAggregation: true };
const collecting = ['fedcg', 'fedpdm', 'fedmkt', 'lada', 'fedbuff'];
// A method with a model of its own needs a table, and its own file tests the same.
const definitions = await Promise.all(listMethodNames().map((name) => findMethod(name)));
const summing = definitions
  .flatMap(({ name, predictor }) => (predictor ? [] : [name]))
  .filter((name) => ![...collecting, 'central', 'stats', 'evaluate', 'epistemic-exploration'].includes(name));

const run = async (name, job) =>
  (({ language: runOnRiddles, ranking: runOnRankings })[(await findMethod(name)).trains] ?? runMethod)(
    { name, ...brief[name] },
    { count: 3, rounds: 1, ...job },
  );

test.each(summing)('%s gives the same bits under secure aggregation, and no tensor leaves unmasked', async (name) => {
  const plain = await run(name);
  const secure = await run(name, { privacy });
  expect(secure.model).toEqual(plain.model);
  expect(secure.kept).toEqual(plain.kept);
  for (const [metric, value] of Object.entries(pickBy(secure.metrics, (_, metric) => !metric.startsWith('bytes'))))
    expect(value, metric).toBeCloseTo(plain.metrics[metric], 3);
  const sent = ({ traffic }) => [...new Set(traffic.flatMap(({ up }) => Object.keys(collectTensors(up ?? {}))))];
  expect(sent(secure)).toEqual(['values/masked/words']);
  // Nor does a client's own score or weight.
  expect(secure.traffic.filter(({ up }) => up?.values && (up.weight !== 1 || 'scored' in up.values))).toEqual([]);
  expect(plain.traffic.some(({ up }) => up?.values?.scored)).toBe(true);
});

test.each(collecting)('%s, which sums nothing, refuses it before round 1', async (name) => {
  await expect(run(name, { privacy })).rejects.toThrow('sums no replies');
});

const five = {
  rounds: 1,
  clients: { count: 5 },
  privacy: { secureAggregation: { dropout: 0.4 } },
};

test.each([
  ['keys', 1111],
  ['shares', 1111],
  ['masked', 1111],
  ['unmask', 11111],
])(
  'a client that falls silent at "%s" leaves a sum of %d, and its state counts only if it is in it',
  async (stage, expected) => {
    const clock = createVirtualClock();
    const server = await serveInMemory(
      { ...five, clients: { count: 5, deadlineSeconds: 1 } },
      { method: tally(), clock },
    );
    for (const id of 'abcd') server.client(id, { wrap: upTo('none', server.onEvent) });
    const silent = server.client('e', { wrap: upTo(stage) });
    await server.sees({ event: 'said', stage }, 4);
    clock.advance(1000);
    expect(await totalOf(server)).toBe(expected);
    expect(await keptBy(silent)).toEqual(stage === 'unmask' ? { rounds: [1] } : undefined);
  },
);

/** Runs a round until `stage` has been asked, and then stops the server and every client. */
async function crashedAt(stage) {
  const first = await serve(five, { method: tally() });
  const clients = [...'abcde'].map((id) =>
    first.client(id, { wrap: id === 'e' ? upTo(stage, first.onEvent) : upTo('none', first.onEvent) }),
  );
  await first.sees({ event: 'said', stage }, 4);
  await first.close();
  for (const client of clients) client.kill();
  await Promise.allSettled(clients.map(({ done }) => done));
  const second = await serve(five, { method: tally(), out: first.out, homes: first.homes });
  return { first, second };
}

test('a round that is retried after unmasking has begun opens the same sum, though a survivor is gone', async () => {
  const { second } = await crashedAt('unmask');
  for (const id of 'abcd') second.client(id, { wrap: upTo('none', second.onEvent) });
  second.client('e', { wrap: failing });
  expect(await totalOf(second)).toBe(11111);
  expect(new Set(second.matching({ event: 'said' }).map(({ stage }) => stage))).toEqual(new Set(['unmask']));
});

test('a restored backup whose stored sum the clients have since deleted starts that round afresh', async () => {
  const { second } = await crashedAt('unmask');
  await second.close();
  const restored = await serve(five, { method: tally(), out: second.out });
  for (const id of 'abcde') restored.client(id);
  expect(await totalOf(restored)).toBe(11111);
  expect(restored.matching({ event: 'warning' })[0].message).toContain('no longer have the keys');
});

test('a round that is retried before that starts afresh, with new keys', async () => {
  const { first, second } = await crashedAt('masked');
  for (const id of 'abcd') second.client(id, { wrap: upTo('none', second.onEvent) });
  second.client('e', { wrap: failing });
  expect(await totalOf(second)).toBe(1111);
  const keys = [first, second].flatMap(({ matching }) =>
    matching({ event: 'said', stage: 'keys' }).map(({ digest }) => digest),
  );
  expect(new Set(keys).size).toBe(9);
});

test('a client that has restarted still refuses to unmask another set', async () => {
  const { second } = await crashedAt('unmask');
  const otherSet = (transport) => ({
    ...transport,
    async *join(request) {
      for await (const event of transport.join(request)) {
        if (event.assignment) {
          const { attempt } = decodeTree(event.assignment.request.content);
          const content = encodeRequest(buildStageFields({ length: 1, words: 1 }).unmask.request, {
            attempt,
            survivors: [...'abcd'],
          });
          Object.assign(event.assignment, { id: `1-${'0'.repeat(32)}`, request: { content } });
        }
        yield event;
      }
    },
  });
  const asked = second.client('a', { wrap: otherSet });
  for (const id of 'bcde') second.client(id);
  expect((await asked.sees({ event: 'refused' })).reason).toContain('for no other set of clients');
});

test('clipping is reported, and a site with too many rows is refused before it trains', async () => {
  const job = (limits) => ({ rounds: 1, clients: { count: 3 }, privacy: { secureAggregation: limits } });
  const server = await serveInMemory(job({ range: 1, maxWeight: 50 }), { method: tally() });
  for (const id of 'abc') server.client(id);
  expect(await totalOf(server)).toBe(61);
  expect((await server.finished).last.metrics).toEqual({ clippedValues: 2 });
  expect(server.matching({ event: 'warning' })[0].message).toContain('2 values of "count" were clipped');

  const tight = await serveInMemory(job({ maxWeight: 47 }), { method: tally({ during: () => expect.unreachable() }) });
  for (const { done } of [...'abc'].map((id) => tight.client(id))) await expect(done).rejects.toThrow('has 48 rows');
});

test('a method cannot collect what the job lets it only sum', async () => {
  const honest = tally();
  const create = () => {
    const method = honest.create();
    return { ...method, round: (state, federation) => federation.collect(method.tasks[0], state) };
  };
  const server = await serveInMemory({ clients: { count: 3 }, privacy }, { method: { ...honest, create } });
  for (const id of 'abc') server.client(id);
  await expect(server.finished).rejects.toThrow('be summed only');
});
