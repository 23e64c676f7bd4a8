import { expect, test } from 'vitest';
import { defineMethod, float32, task, tensors, z } from '../../methods/index.js';
import { range } from '../../shared/math.js';
import { serve } from '../support/federation.js';

/** A million takes minutes, since all the clients share this process. */
const LENGTH = process.env.CI ? 50_000 : 1_000_000;

/** Small whole numbers of sixteenths, whose sums float32 holds exactly. */
const valueAt = (client, i) => (((i + 1) * (client + 3)) % 257) / 16 - 8;
const weightOf = (client) => 1 + (client % 7);

const send = task({
  name: 'send',
  request: {},
  reply: { update: tensors({ w: { dtype: 'float32', shape: [LENGTH] } }) },
  run: async (_, { id }) => ({
    reply: { update: { w: float32(new Float32Array(LENGTH).map((_, i) => valueAt(Number(id), i))) } },
    weight: weightOf(Number(id)),
  }),
});

const method = defineMethod({
  name: 'adder',
  version: 1,
  summary: '',
  options: z.strictObject({}),
  create: () => ({
    tasks: [send],
    initial: () => ({}),
    round: (_, federation) => federation.sum(send, {}),
    model: ({ update }) => update,
  }),
});

/** It drops out at the worst moment: its neighbours have already masked with it. */
const droppingOut = (transport) => ({
  ...transport,
  async *join(request) {
    for await (const event of transport.join(request)) {
      const { stage, id: assignmentId, clientId } = event.assignment ?? {};
      if (stage === 'masked') await transport.submit({ clientId, assignmentId, failure: 'it is gone' });
      else yield event;
    }
  },
});

test(`100 clients with ${LENGTH} parameters, of whom 20 drop out, give the exact sum`, async () => {
  const job = { rounds: 1, clients: { count: 100 }, privacy: { secureAggregation: true } };
  const server = await serve(job, { method, heartbeatMs: 60_000 });
  const survivors = range(100).filter((client) => client % 5);
  for (const client of range(100))
    server.client(String(client), survivors.includes(client) ? {} : { wrap: droppingOut });
  const { model, last } = await server.finished;

  const expected = range(257).map((i) =>
    survivors.reduce((sum, client) => sum + weightOf(client) * valueAt(client, i), 0),
  );
  expect(last.clients).toBe(80);
  expect(model.w.data).toHaveLength(LENGTH);
  expect(model.w.data.filter((value, i) => value !== expected[i % 257])).toHaveLength(0);
});
