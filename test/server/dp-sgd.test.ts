import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { folderStorage } from '../../client/node/state-folder.js';
import { policySchema, SitePolicy } from '../../client/policy/policy.js';
import { openSpendingStore } from '../../client/state/storage.js';
import { buildDeclaredSchema } from '../../datasets/declared-schema.js';
import { holdOutClientRows } from '../../domains/index.js';
import { getReadOptions } from '../../federation/job.js';
import { computeEpsilon } from '../../federation/privacy/epsilon.js';
import { encodeExamples, instantiateMethod } from '../../jobs/instance.js';
import { resolveJob } from '../../jobs/resolve.js';
import { defineMethod, localUpdateTask, z } from '../../methods/index.js';
import { traceNetwork } from '../../models/classifiers/traced-network.js';
import { seededInitialWeights } from '../../models/nn/layer.js';
import { linear } from '../../models/nn/layers.js';
import { mean, range } from '../../shared/math.js';
import { decodeTree } from '../../shared/tensor/tree-codec.js';
import { subtract } from '../../shared/tensor/weights.js';
import { engineOf } from '../support/engines.js';
import { fruitData, gate, serve, serveInMemory, tableOf } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

const data = {
  label: 'fruit',
  labels: ['apple', 'lime', 'plum'],
  features: [
    { name: 'grams', type: 'number', range: [0, 250] },
    { name: 'acid', type: 'number', range: [0, 0.06] },
    { name: 'noise', type: 'number', range: [-3, 3] },
  ],
};
const dp = { unit: 'record', sampleRate: 1, noiseMultiplier: 4 };
const job = { rounds: 3, model: 'linear', data, clients: { count: 1 }, train: { steps: 2 }, privacy: { dp } };
const withDp = (keys, more) => ({ ...job, ...more, privacy: { dp: { ...dp, ...keys }, ...more?.privacy } });
const epsilonOf = (rounds) => computeEpsilon([{ q: 1, noiseMultiplier: 4, count: 2 * rounds }], 1e-5);

async function instantiate(written, plugins?) {
  const resolved = await resolveJob(written, plugins);
  return instantiateMethod(resolved, buildDeclaredSchema(getReadOptions(resolved.job)));
}

/** A method with FedAvg's task, changed by `alter`, and asked `times` in each round. */
const variant = (alter, times = 1) =>
  defineMethod({
    name: 'variant',
    version: 1,
    summary: '',
    options: z.strictObject({}),
    create(setup) {
      const train = alter(localUpdateTask(setup));
      async function round(state, federation) {
        for (const _ of range(times)) await federation.mean(train, state);
        return state;
      }
      return { tasks: [train], initial: ({ weights }) => ({ weights }), round };
    },
  });

test('canaries move what the server receives by the clip norm, under the stated noise', async () => {
  // Each canary is an image with one bright pixel, and so moves that pixel's weights alone. Half of the pixels have one.
  const [canaries, clipNorm, noiseMultiplier] = [2000, 0.1, 1.5];
  const write = (row, target, offset) => target.fill(20, offset + row, offset + row + 1);
  const train = { kind: 'image', source: 'canaries', shape: [1, 40, 100], labels: Array(canaries).fill('a'), write };
  const settings = {
    rounds: 1,
    model: { name: 'linear', bias: false },
    data: { image: train.shape, labels: ['a', 'b'] },
    train: { steps: 1, batchSize: 500, optimizer: { lr: 500, momentum: 0 } },
  };
  const run = await serveInMemory(withDp({ clipNorm, noiseMultiplier }, settings));
  run.client('a', { data: { train } });
  const { model, instance } = await run.finished;
  const moved = [...subtract(model, seededInitialWeights(instance.job, instance.model)).weight.data];
  const [present, absent] = [moved.slice(0, canaries), moved.slice(canaries, 2 * canaries)];
  const deviationOf = (values, centre) => Math.sqrt(mean(values.map((value) => (value - centre) ** 2)));
  // These bounds are six standard errors. Without clipping, a canary would move its weight by 10.
  expect(Math.abs(mean(present) - clipNorm / Math.SQRT2)).toBeLessThan(0.02);
  expect(Math.abs(mean(absent))).toBeLessThan(0.02);
  for (const values of [present, absent])
    expect(Math.abs(deviationOf(values, mean(values)) / (noiseMultiplier * clipNorm) - 1)).toBeLessThan(0.095);
});

describe('what leaves a site', () => {
  test('is only the change of the weights, at a weight of 1, with no statistics or scores', async () => {
    const run = await serveInMemory(job);
    const sent = [];
    const wrap = (transport) => ({
      ...transport,
      join: (request) => sent.push(request) && transport.join(request),
      submit: (request) => sent.push(request) && transport.submit(request),
    });
    run.client('a', { wrap });
    const { last } = await run.finished;
    const [joining, ...replies] = sent;
    expect(joining.descriptionJson).toBeFalsy();
    expect(replies).toHaveLength(3);
    const { values, weight } = decodeTree(replies[0].reply.content);
    expect([Object.keys(values), weight]).toEqual([['delta'], 1]);
    expect(last.metrics).toEqual({ epsilon: epsilonOf(3), noiseMultiplier: 4 });
  });

  test('does not depend on a hold-out, which one more row would change', async () => {
    const rows = { train: tableOf(fruitCsv(20, 1)) };
    expect(holdOutClientRows((await resolveJob(job)).job, rows, 'a')).toEqual(rows);
  });

  test.each([
    ['reads a label', ({ train }) => train.labels[0]],
    ['reads a row', ({ train }) => train.write(0, new Float32Array(6), 0)],
    ['trains twice', (_, trainAgain) => trainAgain()],
  ])('is nothing if the task %s', async (_, misuse) => {
    const method = variant((task) => ({
      ...task,
      async run(request, client) {
        await misuse(client.data, () => task.run(request, client));
        return task.run(request, client);
      },
    }));
    const instance = await instantiate({ ...job, method: 'variant' }, [method]);
    const { model, tasks } = instance;
    const client = { model, round: 1, data: { train: encodeExamples(instance, fruitData('a').train, []) } };
    const request = { weights: seededInitialWeights(instance.job, model) };
    const answer = (await engineOf('cpu')).scope((compute) => tasks[0].run(request, { ...client, compute }));
    await expect(answer).rejects.toThrow('it may only train on, once');
  });
});

test.each([
  { method: 'fedprox', privacy: { secureAggregation: true } },
  { method: 'scaffold', compression: 'int8' },
  { method: 'fedadam', aggregation: 'median', clients: { count: 3, perRound: 2 } },
  { method: 'fedper', model: { name: 'mlp', hidden: [4], dropout: 0.1 } },
  { method: 'lg-fedavg', model: { name: 'mlp', hidden: [4] } },
  { method: 'fedavgm' },
  { method: 'fedyogi' },
])('it goes with %j', async (settings) => {
  const run = await serveInMemory(withDp({}, { clients: { count: 3 }, ...settings, rounds: 2 }));
  for (const id of ['a', 'b', 'c']) run.client(id);
  expect((await run.finished).last.metrics.epsilon).toBe(epsilonOf(2));
  expect(run.matching({ event: 'warning' })).toEqual([]);
});

describe("the site's ledger", () => {
  function createSite(budget?) {
    const [state, homes] = [scratch(), scratch()];
    const ledger = openSpendingStore(folderStorage(state));
    const policy = new SitePolicy(policySchema.parse({ budget }), ledger);
    return {
      ledger,
      policy,
      readFormat: () => JSON.parse(readFileSync(join(state, 'privacy-spent.json'), 'utf8')).format,
      spent: async () => Object.values(await ledger.read()).map(({ epsilon }) => epsilon),
      async join(out, { method = undefined, ...options } = {}) {
        const run = await serve(job, { out, homes, method });
        return { run, client: run.client('a', { policy, ...options }) };
      },
    };
  }

  /** Stops both sides once the site has sent its reply in `round`, which the server never gets. */
  async function crashIn(round, site, out) {
    const sent = gate();
    const submit = (transport, request) =>
      request.assignmentId.startsWith(`${round}-`)
        ? (sent.open() ?? Promise.reject(new Error('lost')))
        : transport.submit(request);
    const wrap = (transport) => ({ ...transport, submit: (request) => submit(transport, request) });
    const { run, client } = await site.join(out, { wrap });
    await sent.opened;
    await client.done.catch(() => {});
    await run.close();
  }

  const PAST_EPSILON = expect.stringContaining("would take this site past the job's epsilon");

  test('has a round before its reply leaves, charges nothing for a crash, and refuses what a restore repeats', async () => {
    const site = createSite();
    const [out, backup] = [join(scratch(), 'run'), join(scratch(), 'run')];
    await crashIn(2, site, out);
    expect(await site.spent()).toEqual([epsilonOf(2)]);
    cpSync(out, backup, { recursive: true });
    const resumed = await site.join(out);
    await resumed.client.done;
    await resumed.run.close();
    expect(await site.spent()).toEqual([epsilonOf(3)]);

    rmSync(out, { recursive: true });
    cpSync(backup, out, { recursive: true });
    const { client } = await site.join(out);
    expect(await client.sees({ event: 'refused' })).toMatchObject({ round: 2, reason: PAST_EPSILON });
    expect(await site.spent()).toEqual([epsilonOf(3)]);
  });

  test('stops a server that asks more often than the job says', async () => {
    const site = createSite({ epsilon: 100, unit: 'record' });
    const { client } = await site.join(join(scratch(), 'run'), { method: variant((task) => task, 5) });
    expect(await client.sees({ event: 'refused' })).toMatchObject({ round: 1, reason: PAST_EPSILON });
    expect(client.matching({ event: 'accepted' })).toHaveLength(3);
    expect(await site.spent()).toEqual([epsilonOf(3)]);
  });

  test('keeps its earlier entries, and counts all of them against the budget', async () => {
    const site = createSite({ epsilon: 1 + 1.5 * epsilonOf(3), unit: 'record' });
    await site.ledger.write({ earlier: { epsilon: 1, delta: 1e-5 } });
    expect(site.readFormat()).toBe(2);
    await (await site.join(join(scratch(), 'run'))).client.done;
    expect(site.readFormat()).toBe(3);
    expect(await site.spent()).toEqual([1, epsilonOf(3)]);
    await expect(site.policy.checkInstance(await instantiate(job), 'next')).rejects.toThrow(
      'the job can spend epsilon',
    );
  });

  const byEntity = (entity) => withDp({ unit: 'entity' }, { data: { ...data, entity } });
  test.each([
    [{}, job, 'its budget is for the unit "client", and privacy.dp.unit is "record"'],
    [{ unit: 'record' }, { privacy: { dp: true } }, 'for the unit "record", and privacy.dp.unit is "client"'],
    [{ unit: 'entity', entity: 'farm' }, job, 'for the unit "entity"'],
    [{ unit: 'entity', entity: 'farm' }, byEntity('row'), 'for each "farm", and data.entity is "row"'],
  ])('a budget of %j declines a job that protects something else', async (budget, written, reason) => {
    const resolved = await resolveJob(written);
    expect(() => createSite({ epsilon: 100, ...budget }).policy.checkJob(resolved.job)).toThrow(reason);
  });
});

describe('a job', () => {
  test('gets the least noise that meets its epsilon, written out', async () => {
    const { noiseMultiplier } = (await resolveJob(withDp({ noiseMultiplier: undefined, epsilon: epsilonOf(3) }))).job
      .privacy.dp;
    expect([4, 4.001]).toContain(noiseMultiplier);
  });

  test('meets its epsilon where rounding the noise up would raise the estimate', async () => {
    const { job: resolved } = await resolveJob({ rounds: 40, privacy: { dp: { unit: 'record', epsilon: 1 } } });
    const { noiseMultiplier } = resolved.privacy.dp;
    expect(computeEpsilon([{ q: 0.1, noiseMultiplier, count: 400 }], 1e-5)).toBeLessThanOrEqual(1);
  });

  test('that protects clients is sent as before', async () => {
    const [plain, explicit] = await Promise.all(
      [{}, { unit: 'client' }].map((keys) => resolveJob({ privacy: { dp: keys } })),
    );
    expect(JSON.stringify(explicit.job.privacy)).toBe('{"dp":{"clipNorm":1,"delta":0.00001,"noiseMultiplier":1}}');
    expect(JSON.stringify(plain.job)).toBe(JSON.stringify(explicit.job));
  });

  const layer = linear(6, 3);
  const onnx = (forward) => ({ name: 'onnx', network: traceNetwork({ tensors: layer.tensors, forward }, [6]) });
  const copiesData = onnx((x, pass) => {
    pass.set('weight', x.sum({ axis: 0 }).broadcastTo([3, 6]));
    return layer.forward(x, pass);
  });
  const indexesByData = onnx((x, pass) => layer.forward(pass.get('weight').gather(x.argmax()), pass));

  test.each([
    [withDp({ epsilon: 1 }), /3 rounds of 2 steps would spend 2\.\d+\. Lower rounds/],
    [withDp({ unit: 'client' }), 'it needs privacy.dp.unit'],
    [withDp({ unit: 'entity' }), 'needs data.entity'],
    [withDp({ adaptive: true }), 'Give a fixed clipNorm'],
    [{ ...job, rounds: 'forever' }, 'give a number of them'],
    [{ ...job, arithmetic: 'f16' }, 'Use f32'],
    [{ ...job, train: { gradientAccumulation: 2 } }, 'raise privacy.dp.sampleRate'],
    [{ ...job, data: { ...data, window: { time: 't', length: 2, horizon: 1 } } }, 'one row changes many windows'],
    [{ privacy: { dp }, model: 'gpt' }, 'DP-SGD cannot train a language model'],
    [{ ...job, model: { name: 'mlp', batchNorm: true } }, 'set model.batchNorm to false'],
    [{ ...job, model: copiesData }, 'it changes its own tensors'],
    [{ ...job, model: indexesByData }, 'it looks up rows of a table by the data'],
    [{ ...job, method: 'fedpdm', model: 'mlp' }, 'by other means than DP-SGD'],
    [{ ...job, method: 'fedbuff' }, 'does not sum "train" in rounds'],
  ])('is refused: %#', async (written, message) => {
    await expect(instantiate(written)).rejects.toThrow(message);
  });

  test('is told what it has yet to declare, if the server has no data', async () => {
    const features = [
      { name: 'grams', type: 'number' },
      { name: 'farm', type: 'category' },
    ];
    await expect(serveInMemory({ ...job, data: { features } })).rejects.toThrow(
      /Set server\.data, or declare a range for the column "grams" .*values for the column "farm" .*data\.labels/,
    );
  });
});
