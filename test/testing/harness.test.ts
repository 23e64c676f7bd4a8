import { describe, expect, onTestFinished, test } from 'vitest';
import { gradients } from '../../kernels/index.js';
import { counter, defineMethod, defineVerifier, float32, task, z } from '../../methods/index.js';
import { range } from '../../shared/math.js';
import { openTestEngine, runInMemory } from '../../testing/index.js';

test('openTestEngine runs a step, whose gradient matches the closed form', async () => {
  const engine = await openTestEngine();
  onTestFinished(() => engine.close());

  const { w } = await engine.scope(async (compute) => {
    const workspace = await compute.load({ w: float32([1, -2]) });
    const step = workspace.step({}, (_, trace) => {
      const w = trace.variable('w');
      return gradients(w.mul(w).sum(), { w });
    });
    return step({});
  });

  expect([...w.data]).toEqual([2, -4]);
});

describe('runInMemory', () => {
  const points = (count) => range(count).map((i) => ({ x: (i % 10) - 4.5, side: i % 10 < 5 ? 'left' : 'right' }));
  const clients = { a: points(40), b: points(60) };

  /** Each client calls `work`, and keeps what that returns. The server only sums the clients' numbers of rows. */
  function defineRowCounter(work) {
    const count = task({
      name: 'count',
      request: {},
      reply: { rows: counter() },
      run: async (_, client) => ({ reply: { rows: client.data.train.size }, state: work(client) }),
    });
    return defineMethod({
      name: 'mine',
      version: 1,
      summary: 'Counts rows.',
      mixesModels: true,
      options: z.strictObject({}),
      create: () => ({
        tasks: [count],
        initial: () => ({ rows: 0 }),
        round: (_, federation) => federation.sum(count, {}),
        evaluate: async ({ rows }, federation) => federation.report({ rows }),
      }),
    });
  }

  const runMine = (work, job = {}, options = {}) =>
    runInMemory({ method: 'mine', rounds: 2, ...job }, { plugins: [defineRowCounter(work)], clients, ...options });

  test('trains a built-in method, and gives the same bits again', async () => {
    const job = { rounds: 3, model: 'linear', train: { batchSize: 8, optimizer: { lr: 0.1 } } };
    const { model, metrics } = await runInMemory(job, { clients });
    expect(metrics.accuracy).toBeGreaterThan(0.9);
    expect(Object.keys(model)).toHaveLength(2);
    expect((await runInMemory(job, { clients })).model).toEqual(model);
  });

  test("gives a plugin's metrics, and each client's private state", async () => {
    const listRounds = (client) => ({ rounds: [...(client.state?.rounds ?? []), client.round] });
    const { model, metrics, clientStates } = await runMine(listRounds, { data: { testFraction: 0 } });
    expect(metrics.rows).toBe(100);
    expect(clientStates).toEqual({ a: { rounds: [1, 2] }, b: { rounds: [1, 2] } });
    expect(model).toBeUndefined();
  });

  test("fills the job's groups in order", async () => {
    const groups = [{ name: 'first' }, { name: 'second' }];
    const { clientStates } = await runMine(({ group }) => ({ group }), { clients: { groups } });
    expect(clientStates).toEqual({ a: { group: 'first' }, b: { group: 'second' } });
  });

  test("passes on a client's warnings", async () => {
    const events = [];
    await runMine((client) => client.warn('look here'), {}, { onEvent: (event) => events.push(event) });
    expect(events).toContainEqual({ event: 'warning', round: 1, message: 'b: look here' });
  });

  test('rejects with the error of one client, even if the others make a quorum', async () => {
    const failOnB = ({ id }) => {
      if (id === 'b') throw new Error('a bug in the plugin');
    };
    await expect(runMine(failOnB, { clients: { quorum: 1 } })).rejects.toThrow(
      'Client "b" failed in round 1: a bug in the plugin',
    );
  });

  test("keeps what a client's task threw as the cause", async () => {
    const thrown = new TypeError('a bug in the plugin');
    const error = await runMine(() => {
      throw thrown;
    }).catch((error) => error);
    expect(error.cause).toBe(thrown);
  });

  test('refuses a misspelt option', async () => {
    await expect(runInMemory({}, { clients, plugin: [] })).rejects.toThrow('Did you mean "plugins"?');
  });

  test("trains a language model with a plugin's verifier", async () => {
    const plugins = [defineVerifier({ name: 'always', verify: () => true })];
    const model = { name: 'gpt', layers: 1, width: 8, heads: 2, context: 16, tokenizer: { alphabet: 'xy' } };
    const job = { rounds: 1, method: 'grpo', model, verifier: 'always', sampling: { maxTokens: 2 } };
    const prompts = range(20).map(() => ({ prompt: 'x', reference: 'no answer can match this' }));
    const { metrics } = await runInMemory(job, { plugins, clients: { a: prompts } });
    // An answer that is cut off at maxTokens fails under any verifier.
    expect(metrics.passAt1).toBeGreaterThan(0);
  });

  test.each([
    ['no clients', {}, {}, 'at least one client'],
    ['too few clients', { clients: { count: 3 } }, clients, 'clients.count is 3, but runInMemory was given 2'],
    ['a client with no examples', {}, { a: [] }, 'The client has no data'],
    [
      'a path for examples',
      {},
      { a: 'db://user:secret@host' },
      /^clients\.a must be a list of examples, not a string\.(?!.*secret)/,
    ],
    ['a list of clients', {}, [points(9)], '"clients" must be an object, not a list.'],
    ['a bad example', {}, { a: [...points(9), { x: 'far', side: 'left' }] }, 'Example 10, column "x"'],
    ['a misspelt key', { round: 1 }, clients, 'Did you mean "rounds"?'],
  ])('rejects %s', async (_, job, clients, message) => {
    await expect(runInMemory(job, { clients })).rejects.toThrow(message);
  });
});
