import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { chainsSchema, generateChains } from '../../datasets/synthetic/arithmetic-chains.js';
import { parseTexts } from '../../datasets/text-records.js';
import { jobSchema } from '../../federation/job.js';
import { allocateDraws, drawSystematically } from '../../methods/distillation/lada/draws.js';
import { REVISED_DEFAULTS } from '../../methods/distillation/lada/options.js';
import { buildProbe, splitPrivateRecords } from '../../methods/distillation/lada/probes.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { Trainer } from '../../models/language/trainer.js';
import { mean, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { runInMemory } from '../../testing/index.js';
import { serveInMemory } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddles, runOnRiddles, tinyModel } from '../support/riddles.js';

const lada = { name: 'lada', ...REVISED_DEFAULTS, trials: { clusters: 2, steps: 1 } };

/** One round for one client, as a user's job, which gets the revised defaults. */
async function runNewJob(options, records, pool) {
  const { models, ...job } = riddleJob({ name: 'lada', ...options }, 1);
  const events = [];
  const result = await runInMemory(
    { ...job, rounds: 1, public: pool ?? job.public, data: { testFraction: 0 } },
    { clients: { a: records }, onEvent: (event) => events.push(event) },
  );
  return { ...result, warnings: events.flatMap(({ event, message }) => (event === 'warning' ? message : [])) };
}

describe("an epoch's draws", () => {
  test('are in proportion to the weights, and what one sample cannot take goes to the rest', () => {
    expect(allocateDraws([1, 3], 8, 10)).toEqual([2, 6]);
    expect(allocateDraws([1, 100, 3], 8, 4)).toEqual([1, 4, 3]);
  });

  test('are fewer if too few samples were kept', () => {
    expect(allocateDraws([0.1, 0.9], 300, 4)).toEqual([4, 4]);
  });

  test('have their expected counts on average, and always their total', () => {
    const random = new SeededRandom('draws');
    const epochs = range(2000).map(() => drawSystematically(['a', 'b', 'c'], [0.25, 2.5, 1.25], random));
    const meanCount = (item) => mean(epochs.map((epoch) => epoch.filter((each) => each === item).length));
    expect(new Set(epochs.map(({ length }) => length))).toEqual(new Set([4]));
    expect(['a', 'b', 'c'].map(meanCount)).toEqual([0.25, 2.5, 1.25].map((count) => expect.closeTo(count, 1)));
  });

  test("make up the host's number of steps", async () => {
    const update = vi.spyOn(Trainer.prototype, 'update');
    onTestFinished(() => update.mockRestore());
    const countSteps = async (repeats) => {
      update.mockClear();
      const host = { name: 'fedmkt', batchSize: 1, toServer: false };
      await runOnRiddles({ ...lada, host, keep: [0.3, 0.3], repeats }, { count: 1, rounds: 1 });
      return update.mock.calls.length;
    };
    // The client keeps 2 of the pool's 6 samples.
    expect((await countSteps(4)) - (await countSteps(1))).toBe(6 - 2);
  });
});

test("a client's probe has no effect on its model until its trials are over", async () => {
  const records = riddles('x');
  const setup = { job: { seed: 1 }, options: { probe: 32, holdOutRounds: 2 } };
  const { probe } = splitPrivateRecords(setup, records);
  /** The client's predictions in each round. It keeps the whole pool, so its rewards decide nothing. */
  const uploadsWith = async (probeAnswer) => {
    const changed = records.map((record) => (probe.includes(record) ? { ...record, answer: probeAnswer } : record));
    const train = parseTexts({ name: 'own', text: toJsonLines(changed) });
    const method = { ...lada, keep: [1, 1], repeats: 1, holdOutRounds: 2 };
    const { traffic } = await finish(await serveInMemory({ ...riddleJob(method, 1), rounds: 3 }), {
      a: { data: { train } },
    });
    return traffic.flatMap(({ up }) => up?.values?.knowledge ?? []);
  };
  const plain = await uploadsWith('xy');
  const changed = await uploadsWith('yx');

  expect(probe).toHaveLength(2);
  expect(plain).toHaveLength(3);
  expect(changed.slice(0, 2)).toEqual(plain.slice(0, 2));
  expect(changed[2]).not.toEqual(plain[2]);
});

test('a client with too few records for a probe says so, and learns from the whole pool', async () => {
  const { metrics, warnings } = await runNewJob({ host: { toServer: false } }, riddles('x', 2));
  expect(warnings).toContainEqual(expect.stringContaining('too few records for a probe'));
  expect(metrics.toClients).toBe(6);
});

test("the server's novel probe has paths that only a peer gets right, and the server's own right ones", () => {
  const model = buildLanguageModel(jobSchema.parse({ model: tinyModel }).model);
  const offerOf = (text) => range(12).map(() => ({ text, finished: true }));
  const paths = {
    studentPaths: range(12).map(() => ({ prompt: [2], answer: [0, model.tokenizer.end] })),
    studentCorrect: range(12).map((sample) => sample < 6),
    correctByPeer: [range(12).map((sample) => sample < 6), range(12).map((sample) => sample < 10)],
  };
  const setup = { job: { seed: 1 }, options: { probe: 32, serverProbe: 'novel' } };
  const probe = buildProbe(setup, { loaded: { model } }, [{ offer: offerOf('x') }, { offer: offerOf('yy') }], paths);

  const answers = probe.sequences.map(({ answer }) => model.tokenizer.decode(answer.slice(0, -1)));
  const samples = [...probe.samples];
  expect(answers).toEqual(['yy', 'yy', 'x', 'x', 'x']);
  expect([6, 7, 8, 9]).toEqual(expect.arrayContaining(samples.slice(0, 2)));
  expect(range(6)).toEqual(expect.arrayContaining(samples.slice(2)));
});

describe('with only final answers in the pool', () => {
  const runWith = (change, method) => {
    const pool = toJsonLines(riddles('?').map((riddle) => ({ ...riddle, ...change })));
    const job = { count: 1, rounds: 1, public: join(scratch({ 'pool.jsonl': pool }), 'pool.jsonl') };
    return runOnRiddles({ ...lada, finalAnswersOnly: true, ...method }, job);
  };

  test('no model learns those answers', async () => {
    const distanceBetweenPools = async (finalAnswersOnly) => {
      const method = { filter: 'all', guard: 'none', finalAnswersOnly };
      const first = await runWith({ answer: 'x' }, method);
      const second = await runWith({ answer: 'y' }, method);
      expect(first.metrics.toServer).toBe(6);
      return norm(subtract(first.serverModel, second.serverModel));
    };
    expect(await distanceBetweenPools(true)).toBeLessThan(1e-6);
    expect(await distanceBetweenPools(false)).toBeGreaterThan(1e-3);
  });

  test('if no peer solves a sample, each side warns, and a client keeps its trials for a later round', async () => {
    const pool = toJsonLines(riddles('?').map((riddle) => ({ ...riddle, reference: 'never' })));
    const { metrics, clientStates, warnings } = await runNewJob(
      { finalAnswersOnly: true },
      riddles('x'),
      join(scratch({ 'pool.jsonl': pool }), 'pool.jsonl'),
    );
    expect(metrics).toMatchObject({ toServer: 0, toClients: 0 });
    expect(warnings.filter((warning) => warning.includes('No peer sent a usable path'))).toHaveLength(2);
    expect(clientStates.a.memory).toEqual([{ peer: 'server', weights: expect.anything() }]);
  });

  test('chains have their last result as the answer, except in the test rows', () => {
    const generate = (options) =>
      generateChains(chainsSchema.parse({ name: 'chains', ...options }), new SeededRandom(1));
    const worked = generate({ rows: 5 });
    const bare = generate({ rows: 5, finalAnswersOnly: true });
    expect(bare.train.records.map(({ answer }) => answer)).toEqual(
      worked.train.records.map(({ answer }) => answer.at(-1)),
    );
    expect(bare.test).toEqual(worked.test);
  });
});
