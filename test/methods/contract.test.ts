import { expect, test } from 'vitest';
import { defineMethod, number, records, task, z } from '../../methods/index.js';
import { keptBy, serveInMemory } from '../support/federation.js';

test('a round can run several tasks, ask each client something else, pick among them, and collect text', async () => {
  const lines = records(z.array(z.string()), { kind: 'text' });
  const write = task({
    name: 'write',
    request: { prompt: records(z.string()) },
    reply: { lines, draw: number() },
    run: async ({ prompt }, { random, state = [] }) => ({
      reply: { lines: [prompt.toUpperCase()], draw: random.uint32() },
      state: [...state, 'wrote'],
    }),
  });
  const read = task({
    name: 'read',
    request: { lines },
    reply: {},
    run: async (sent, { state }) => ({ reply: {}, state: [...state, ...sent.lines] }),
  });
  const draws = [];
  const method = defineMethod({
    name: 'swap',
    version: 1,
    summary: 'Clients read what others wrote.',
    options: z.strictObject({}),
    create: () => ({
      tasks: [write, read],
      initial: () => ({}),
      async round(state, federation) {
        const written = [];
        for await (const { client, values } of await federation.collect(write, (id) => ({ prompt: `by ${id}` }))) {
          written.push({ client, ...values });
          draws.push(values.draw);
        }
        const othersOf = (id) => ({
          lines: written.filter(({ client }) => client !== id).flatMap((each) => each.lines),
        });
        await federation.collect(read, othersOf, { among: ['a', 'c'] });
        for await (const { values } of await federation.collect(write, { prompt: '' }, { among: ['a'] }))
          draws.push(values.draw);
        return state;
      },
    }),
  });
  const server = await serveInMemory({ rounds: 1, clients: { count: 3 } }, { method });
  expect(await Promise.all([...'cab'].map((id) => keptBy(server.client(id))))).toEqual([
    ['wrote', 'BY A', 'BY B'],
    ['wrote', 'BY B', 'BY C', 'wrote'],
    ['wrote'],
  ]);
  expect(new Set(draws).size).toBe(4);
});
