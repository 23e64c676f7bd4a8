import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import { computeEpsilon } from '../../federation/privacy/epsilon.js';
import { resolveJob } from '../../jobs/resolve.js';
import { defineMethod, float32, metric, number, task, tensors, z } from '../../methods/index.js';
import { sampleCohort } from '../../server/rounds/cohort.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { mean, range } from '../../shared/math.js';
import { SecretRandom } from '../../shared/random/secret.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { norm } from '../../shared/tensor/weights.js';
import { failing, serve } from '../support/federation.js';
import { bandImages, fruitCsv, scratch } from '../support/files.js';
import { runMethod } from '../support/methods.js';
import { runOnRiddles } from '../support/riddles.js';

const publicData = { data: join(scratch({ 'public.csv': fruitCsv(30, 9) }), 'public.csv') };
const deviationOf = (values) => Math.sqrt(mean([...values].map((value) => value ** 2)));

/** Each client sends `update(id)`. The model is the round's mean, or in a longer run the last. */
function sender(update, { after = async () => {}, partial = false } = {}) {
  const reply = { update: tensors(update('a'), { partial }), plain: number(), loss: metric() };
  const send = task({
    name: 'send',
    request: {},
    reply,
    run: async (_, { id }) => ({ reply: { update: update(id), plain: 0, loss: 5 }, weight: 48 }),
  });
  const round = async (_, federation) => {
    const { update: weights, plain, loss } = await federation.mean(send, {});
    federation.report({ plain, loss });
    await after(weights, federation);
    return { weights };
  };
  const create = () => ({ tasks: [send], initial: () => ({}), round, model: ({ weights }) => weights });
  return defineMethod({ name: 'sender', version: 1, summary: '', options: z.strictObject({}), create });
}

const zeros = (length) => () => ({ w: float32(new Float32Array(length)) });
const jobOf = (dp, more) => ({
  rounds: 1,
  clients: { count: 5 },
  server: publicData,
  ...more,
  privacy: { dp, ...more?.privacy },
});

describe.each([false, { dropout: 0.4 }])('with secure aggregation %j', (secureAggregation) => {
  test.each([0, 2])('every tensor has the stated noise, with %i of 5 dropping out', async (dropouts) => {
    const update = (id) => ({
      w: float32(new Float32Array(20_000)),
      running_mean: { ...float32(new Float32Array(20_000)), role: 'statistic' },
      // Only the client that drops out has this one.
      ...(id === 'a' && { rare: float32(new Float32Array(20_000)) }),
    });
    const job = jobOf({ clipNorm: 0.3, noiseMultiplier: 2.5 }, { privacy: { secureAggregation } });
    const server = await serve(job, { method: sender(update, { partial: true }) });
    for (const [i, id] of [...'abcde'].entries()) server.client(id, i < dropouts ? { wrap: failing } : {});
    const { model, last } = await server.finished;
    expect(Object.keys(model)).toEqual(['w', 'running_mean', 'rare']);
    for (const { data } of Object.values(model)) {
      // The bound is six standard errors.
      expect(deviationOf(data) / ((0.3 * 2.5) / 5)).toBeCloseTo(1, 1.2);
      expect(data.includes(0)).toBe(false);
    }
    expect(last.metrics).toEqual({
      plain: expect.not.closeTo(0, 9),
      noiseMultiplier: 2.5,
      epsilon: expect.any(Number),
    });
  });

  test('updates are clipped, count alike, and are divided by the expected cohort', async () => {
    const update = (id) => ({ w: float32(id === 'b' ? [300, -400] : [0.3, 0.4]) });
    const server = await serve(jobOf({ noiseMultiplier: 0.01 }, { privacy: { secureAggregation } }), {
      method: sender(update),
    });
    for (const id of 'abcde') server.client(id, id === 'e' ? { wrap: failing } : {});
    expect([...(await server.finished).model.w.data]).toEqual([
      expect.closeTo(1.5 / 5, 1.5),
      expect.closeTo(0.4 / 5, 1.5),
    ]);
  });
});

test('each single coordinate has the stated deviation, over many releases', async () => {
  const { job } = await resolveJob({ privacy: { dp: true } });
  const { mechanism } = new ReplyPipeline(job, {
    name: 't',
    reply: { x: number(), t: tensors({ a: float32([0, 0, 0]), b: float32([0], []) }) },
  });
  const dose = { clipNorm: 0.3, noiseMultiplier: 2.5, expected: 1, random: new SecretRandom() };
  const draws = range(20_000)
    .map(() => mechanism.release([], 'sum', dose).values)
    .map(({ x, t }) => [x, ...t.a.data, ...t.b.data]);
  for (const i of range(5)) expect(deviationOf(draws.map((draw) => draw[i])) / 0.75).toBeCloseTo(1, 1.2);
});

test('a model with BatchNorm keeps its types, and nothing of the data leaves unprotected', async () => {
  const server = { data: scratch(bandImages(12, 'train')) };
  const run = (job) => runMethod('fedavg', { rounds: 3, server, ...job });
  const { model, traffic, metrics } = await run({ privacy: { dp: { clipNorm: 0.5, noiseMultiplier: 8 } } });
  expect(model['bn1.num_batches_tracked']).toMatchObject({ dtype: 'int32', data: Int32Array.of(0) });
  expect(Math.min(...model['bn1.running_var'].data)).toBeGreaterThan(0);
  // All but the last two are of the server's own test data.
  expect(Object.keys(metrics).join(' ')).toBe(
    'accuracy accuracyLow accuracyHigh loss macroF1 balancedAccuracy brier calibrationError testRows epsilon noiseMultiplier',
  );

  const unprotected = (sent) =>
    sent.filter(
      ({ up }) =>
        up && !(up.weight === 1 && String(Object.keys(up.values)) === 'delta' && norm(collectTensors(up)) <= 0.5),
    );
  expect(traffic.filter(({ up }) => up).length).toBe(6);
  expect(unprotected(traffic)).toEqual([]);
  expect(
    Object.keys(collectTensors(traffic.filter(({ up }) => up))).filter((name) => name.includes('tracked')),
  ).toEqual([]);
  // The search does find the description, weights and loss of a run that has no privacy.
  expect(unprotected((await run()).traffic)).toHaveLength(8);
});

test('language models train under it, and clients are not asked for scores', async () => {
  const { traffic, metrics } = await runOnRiddles('grpo', { privacy: { dp: true } });
  expect(new Set(traffic.flatMap(({ up }) => Object.keys(up?.values ?? {})))).toEqual(new Set(['delta']));
  expect(Object.keys(metrics).sort()).toEqual(['epsilon', 'noiseMultiplier']);
});

test('what it cannot cover is refused before round 1', async () => {
  await expect(runOnRiddles('hacpo', { privacy: { dp: true } })).rejects.toThrow('"rollout" reply on its own');
  await expect(serve({ method: 'local', server: publicData, privacy: { dp: true } })).rejects.toThrow(
    'sums no updates',
  );
  await expect(serve({ privacy: { dp: true } })).rejects.toThrow('Set server.data');
});

test('the operator is warned before round 1 if noise will swamp the signal', async () => {
  const warnings = async (length) => {
    const server = await serve(jobOf(true), { method: sender(zeros(length)) });
    await server.sees({ event: 'waiting' });
    return server.matching({ event: 'warning' }).map(({ message }) => message);
  };
  expect(await warnings(10_000)).toEqual([expect.stringContaining('20.0 times')]);
  expect(await warnings(16)).toEqual([]);
});

test('the account survives restarts, a retry draws no second noise, and the run stops within its budget', async () => {
  const job = jobOf({ noiseMultiplier: 3, epsilon: 3 }, { rounds: 20, clients: { count: 1 } });
  const seen = [];
  const after = async ({ w }, { round }) => {
    seen.push([round, ...w.data]);
    if (seen.length !== 2) return;
    throw new Error('a crash after the sum');
  };
  const method = sender(zeros(3), { after });
  const first = await serve(job, { method });
  first.client('a');
  await expect(first.finished).rejects.toThrow('a crash after the sum');
  await first.close();

  const shorter = await serve({ ...job, rounds: 1 }, { method, out: first.out });
  await shorter.finished;
  await shorter.close();

  const second = await serve(job, { method, out: first.out, homes: first.homes });
  second.client('a');
  const { last, endedEarly } = await second.finished;
  expect(seen[2]).toEqual(seen[1]);
  expect(new Set(seen.map(String)).size).toBe(4);
  const spent = (count) => computeEpsilon([{ q: 1, noiseMultiplier: 3, count }], 1e-5);
  expect(last.round).toBe(4);
  expect(last.metrics.epsilon).toEqual(spent(4));
  expect(spent(4)).toBeLessThanOrEqual(3);
  expect(spent(5)).toBeGreaterThan(3);
  expect(await readStatus(first.out)).toMatchObject({ state: 'finished', endedEarly });
});

test('raising rounds keeps the noise that a target epsilon chose, and so adds no round', async () => {
  const method = sender(zeros(3));
  const job = (rounds) => jobOf({ epsilon: 2 }, { rounds, clients: { count: 1 } });
  const first = await serve(job(2), { method });
  first.client('a');
  expect((await first.finished).last.metrics.epsilon).toBeCloseTo(2, 4);
  await first.close();
  const { last, endedEarly } = await (await serve(job(9), { method, out: first.out })).finished;
  expect(last.round).toBe(2);
  expect(endedEarly).toEqual(expect.stringContaining('past 2'));
});

test('adaptive clipping finds the quantile of the norms', async () => {
  const update = (id) => ({ w: float32([{ a: 0.01, b: 0.02, c: 0.05, d: 0.1, e: 3 }[id]]) });
  const dp = { noiseMultiplier: 0.01, adaptive: { quantile: 0.5, lr: 0.8 } };
  const server = await serve(jobOf(dp, { rounds: 25 }), { method: sender(update) });
  for (const id of 'abcde') server.client(id);
  expect((await server.finished).last.metrics.clipNorm / 0.05).toBeCloseTo(1, 0.5);
});

test('cohorts are drawn client by client, and not from the seed', async () => {
  const instance = { job: (await resolveJob({ privacy: { dp: true } })).job, accountant: { q: 0.1 } };
  const sizes = range(2000).map(() => sampleCohort(instance, 1, range(400).map(String)).length);
  expect(mean(sizes)).toBeCloseTo(40, -0.3);
  expect(deviationOf(sizes.map((size) => size - 40))).toBeCloseTo(6, -0.1);
});

test('a round that draws nobody still gets noise, and is charged', async () => {
  const server = await serve(jobOf(true, { rounds: 60, clients: { count: 4, perRound: 1 } }), {
    method: sender(zeros(1)),
  });
  for (const id of 'abcd') server.client(id);
  const { last } = await server.finished;
  const empty = server.matching({ event: 'round', clients: 0 });
  expect(empty.length).toBeGreaterThan(0);
  expect(empty.every(({ metrics }) => metrics.plain !== 0)).toBe(true);
  expect(last.metrics.epsilon).toBe(computeEpsilon([{ q: 0.25, noiseMultiplier: 1, count: 60 }], 1e-5));
});
