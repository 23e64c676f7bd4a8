import { explainPrivacy } from '../../federation/privacy/disclosure.js';
import { scratch } from '../support/files.js';
// test/training/early-stopping.test.ts has real methods, and test/e2e/early-stopping.test.ts the command line.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { staticSource } from '../../client/runtime/static-source.js';
import { appendableSource } from '../../client/sdk/appendable-source.js';
import { storedSource } from '../../client/sdk/stored-source.js';
import { holdOut } from '../../datasets/rows.js';
import { decodeTensorFile } from '../../domains/model-file.js';
import { resolveJob } from '../../jobs/resolve.js';
import { metric, task } from '../../methods/index.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { fruitData, keptBy, serveInMemory, tableOf, tally } from '../support/federation.js';
import { csvOf, read } from '../support/tables.js';

const VALIDATION_ROWS = 24;

/** `tally`, whose scores in each round are given. Its test loss falls for ever, so choosing by that would keep the last round. */
function scripted(losses) {
  const base = tally();
  const score = task({
    name: 'score',
    release: 'scores',
    request: {},
    reply: { rows: metric() },
    run: async (_, { data }) => ({ reply: { rows: data.test.size } }),
  });
  const create = (setup) => {
    const method = base.create(setup);
    async function evaluate(_, federation) {
      const isValidation = (await federation.mean(score, {})).rows === VALIDATION_ROWS;
      const loss = isValidation ? losses[federation.round - 1] : 1 / federation.round;
      federation.report({ loss, accuracy: loss / 10 });
    }
    return { ...method, tasks: [...method.tasks, score], evaluate };
  };
  return { ...base, create };
}

function withValidation(id) {
  const data = fruitData(id);
  const { train, test: validation } = holdOut({ train: data.train }, 0.5, new SeededRandom(id));
  return { ...data, train, validation };
}

async function run(losses, earlyStopping, { after, ...job } = {}) {
  const server = await serveInMemory(
    { rounds: losses.length, clients: { count: 1 }, train: { earlyStopping }, ...job },
    { method: scripted(losses), out: after?.out, homes: after?.homes },
  );
  const client = server.client('a', { data: withValidation('a'), wantsModel: true });
  await server.finished.catch(async (error) => {
    await server.close();
    throw error;
  });
  const [finished, clientState] = await Promise.all([server.finished, keptBy(client)]);
  const sent = decodeTensorFile((await client.done).model, 'sent').tensors;
  await server.close();
  return { ...server, ...finished, clientState, sent };
}

test.each([
  [[5, 3, 4, 3, 1], { patience: 2 }, 2, 4],
  [[5, 3, 4, 2, 6], { patience: 2 }, 4, 5],
  [[5, 4.9, 4.8, 1], { patience: 2, minDelta: 0.5 }, 1, 3],
  [[1, 2, 3, 4, 5, 6, 7], { patience: 'forever' }, 1, 7],
  [[1, 2, 3, 4, 5, 6, 7], true, 1, 6],
  [[1, 3, 2, 1], { metric: 'accuracy', patience: 1 }, 2, 3],
  [[1, 3, 2, 1], { metric: 'validationLoss', mode: 'max', patience: 1 }, 2, 3],
  [[2, Number.NaN, Number.NaN, 1, 3, 0], { metric: 'loss', patience: 1 }, 4, 5],
])('with validation losses of %j, %j keeps round %i of %i', async (losses, options, best, last) => {
  const result = await run(losses, options);
  expect(result.last.round).toBe(last);
  expect(result.endedEarly !== undefined).toBe(last < losses.length);
  expect(result.kept.metrics).toMatchObject({ loss: 1 / best, validationLoss: losses[best - 1] });
  // The total grows by 1 in each round.
  const saved = decodeTensorFile(readFileSync(result.modelPath), 'saved').tensors;
  for (const model of [result.model, saved, result.sent]) expect(model.total.data[0]).toBe(best);
  expect(result.clientState.rounds.at(-1)).toBe(best);
});

test('patience counts evaluations, and an endless run stops too', async () => {
  const result = await run([0, 3, 0, 4, 0, 5], { patience: 2 }, { rounds: 'forever', evaluate: { every: 2 } });
  expect(result.note).toBe(
    'The run ends after round 6, since validationLoss has not improved in 2 evaluations. The run keeps round 2, which had the best validationLoss: 3.',
  );
});

test('a run goes on from its last round and not its best, and one that has stopped stays so', async () => {
  const losses = [3, 4, 2, 5, 6, 0];
  const first = await run(losses, { patience: 2 }, { rounds: 2 });
  expect(first.clientState.rounds).toEqual([1]);
  const second = await run(losses, { patience: 2 }, { after: first });
  expect(second.clientState.rounds).toEqual([1, 2, 3]);
  expect(second.last.round).toBe(5);
  const third = await run(losses, { patience: 2 }, { after: first });
  expect(third.matching({ event: 'round' })).toEqual([]);
  expect(third.modelSha256).toBe(second.modelSha256);
  expect(third.clientState).toEqual(second.clientState);
});

test('while a run goes on, the model in its folder and the one that clients fetch are the best so far', async () => {
  const seen = [];
  const method = scripted([1, 2, 3]);
  const during = async () => {
    const saved = decodeTensorFile(readFileSync(join(server.out, 'model.safetensors')), 'saved').tensors;
    seen.push(saved.total.data[0], (await server.run.latestModel.encode()).round);
  };
  const create = (setup) => {
    const base = method.create(setup);
    const round = async (state, federation) => {
      if (federation.round === 3) await during();
      return base.round(state, federation);
    };
    return { ...base, round };
  };
  const job = { rounds: 3, clients: { count: 1 }, train: { earlyStopping: true } };
  const server = await serveInMemory(job, { method: { ...method, create } });
  server.client('a', { data: withValidation('a') });
  await server.finished;
  expect(seen).toEqual([1, 1]);
});

test('an unknown metric fails the first round, and a method with no evaluation is refused', async () => {
  await expect(run([1], 'acuracy')).rejects.toThrow('does not measure "acuracy". Did you mean "accuracy"?');
  const server = await serveInMemory({ clients: { count: 1 }, train: { earlyStopping: true } }, { method: tally() });
  server.client('a');
  await expect(server.finished).rejects.toThrow('"tally" evaluates nothing.');
});

test('a misspelt metric is found in round 1 whenever evaluations begin, and the corrected job takes the same folder', async () => {
  const job = { evaluate: { every: 3 }, after: { out: join(scratch(), 'run'), homes: scratch() } };
  await expect(run([3, 2, 1], 'val_loss', job)).rejects.toThrow('Round 1 failed: train.earlyStopping.metric');
  expect((await run([3, 2, 1], 'loss', job)).last.best.round).toBe(3);
});

test('false and 0 turn the two keys off', async () => {
  const { job } = await resolveJob({ train: { earlyStopping: false }, data: { validationFraction: 0 } });
  expect(JSON.stringify(job)).toBe(JSON.stringify((await resolveJob({})).job));
});

test('a class with few validation rows is warned of once, and a site is told that their sums leave it', async () => {
  const server = await serveInMemory({
    rounds: 2,
    model: 'linear',
    clients: { count: 1 },
    train: { earlyStopping: true },
  });
  server.client('a', { data: withValidation('a') });
  const { instance } = await server.finished;
  expect(server.events.filter(({ message }) => message?.includes('chance may decide'))).toHaveLength(1);
  expect(explainPrivacy(instance).testSums).toContain('the same of the validation rows');
});

test.each([
  [{ train: { earlyStopping: true }, privacy: { dp: { epsilon: 3 } } }, 'train.earlyStopping: differential privacy'],
  [{ data: { validationFraction: 0.1 }, privacy: { dp: { epsilon: 3 } } }, 'data.validationFraction: differential'],
  [{ train: { earlyStopping: true }, data: { validationFraction: 0 } }, 'early stopping needs validation rows'],
  [{ train: { earlyStopping: { patience: 0 } } }, 'train.earlyStopping.patience: it must be'],
  [{ train: { earlyStopping: true }, method: 'stats' }, '"stats" trains nothing'],
  [{ train: { earlyStopping: true }, method: 'unpair-gr' }, 'holds out items of its own'],
])('%j is refused', (job, message) => expect(resolveJob(job)).rejects.toThrow(message));

describe.each([undefined, 'patient'])('with data.entity: %s, validation rows', (entity) => {
  const examples = range(400).map((id) => ({ x: id, patient: `p${id % 40}`, label: id % 2 }));
  const settings = { state: '', plugins: [] };
  const sources = {
    file: (job) => staticSource({ train: tableOf(csvOf(examples), { entity }) }, job, 'a').data,
    app: (job, count = 400) => appendableSource(examples.slice(0, count), settings, job, 'a', () => {}).data(),
    store: (job, count = 400) =>
      storedSource({ first: 0, end: count, list: () => examples.slice(0, count) }, settings, job, 'a', () => {}).data(),
  };
  const idsOf = ({ columns, origins }) => origins.map(columns.find(({ name }) => name === 'x').numberAt);
  const jobOf = async (validationFraction) => (await resolveJob({ data: { entity, validationFraction } })).job;

  test.each(Object.keys(sources))('of a %s come out of its training rows alone', async (source) => {
    const before = sources[source](await jobOf(undefined));
    const { train, validation, test: held } = sources[source](await jobOf(0.25));
    expect(idsOf(held)).toEqual(idsOf(before.test));
    expect([...idsOf(train), ...idsOf(validation)].sort()).toEqual(idsOf(before.train).sort());
    expect(validation.labels.length / before.train.labels.length).toBeCloseTo(0.25, 0.5);
    if (entity) expect(validation.entities.filter((each) => train.entities.includes(each))).toEqual([]);
  });

  test.each(['app', 'store'])('of a %s stay so as its examples grow', async (source) => {
    const job = await jobOf(0.25);
    const later = idsOf(sources[source](job).validation);
    expect(idsOf(sources[source](job, 200).validation)).toEqual(later.filter((id) => id < 200));
  });
});

test("a time series' validation windows come after its training windows, and before its test windows", async () => {
  const options = { label: 'y', task: 'regression', window: { time: 't', length: 3, horizon: 1 } };
  const rows = await read(csvOf(new SeededRandom(1).shuffled(range(100).map((t) => ({ t, y: t })))), options);
  const { job } = await resolveJob({ data: { ...options, validationFraction: 0.2 } });
  const { train, validation, test: held } = staticSource({ train: rows }, job, 'a').data;
  // A window's label is its time, and its inputs are the three steps before.
  const listTimes = ({ labels }) => labels.flatMap((label) => [Number(label) - 3, Number(label)]);
  expect(validation.labels.length).toBeGreaterThan(10);
  expect(Math.max(...listTimes(train))).toBeLessThan(Math.min(...listTimes(validation)));
  expect(Math.max(...listTimes(validation))).toBeLessThan(Math.min(...listTimes(held)));
});
