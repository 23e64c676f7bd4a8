import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, simulated, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { csvOf, loans } from '../support/tables.js';

disableTelemetry();
const ort = await import('onnxruntime-node');

async function succeeds(cwd, ...args) {
  const result = await covey([...args, '--json'], { cwd });
  expect(result.status, result.stderr).toBe(0);
  return result.events;
}

const predictions = (cwd, data) => succeeds(cwd, 'predict', 'run', '--data', data, '--backend', 'cpu');

async function exported(cwd, feeds) {
  await succeeds(cwd, 'export', 'run');
  return (await ort.InferenceSession.create(join(cwd, 'run', 'model.onnx'), { intraOpNumThreads: 1 })).run(feeds);
}

test('from a mixed table to a job, a model, predictions, and an export that agrees with them', async () => {
  const fresh = [
    ...loans(20, 2),
    { weight: 2500, age: null, town: 'Oslo', note: null },
    { ...loans(1, 3)[0], note: 'NA' },
  ];
  const cwd = scratch({
    'loans.csv': csvOf(
      loans(400, 1).map((record, id) => ({ id, ...record })),
      { delimiter: ';', mark: ',' },
    ),
    'new.csv': csvOf(fresh, { names: ['town', 'note', 'age', 'weight'] }),
  });
  await succeeds(
    cwd,
    'init',
    'loans.csv',
    '--set',
    'rounds=30',
    '--set',
    'data.textBuckets=256',
    '--set',
    'clients.count=3',
  );
  expect(readFileSync(join(cwd, 'job.yaml'), 'utf8')).toMatch(
    /# The column to predict.\n {2}label: repaid\n.*ignore: \[id\]/s,
  );
  expect((await covey(['init', 'loans.csv'], { cwd })).stderr).toContain('job.yaml exists');
  const { metrics } = (await simulated(cwd, 'job.yaml', '--out', 'run', '--workers', '1')).done;
  for (const name of ['accuracy', 'macroF1', 'auc']) expect(metrics[name], name).toBeGreaterThan(0.85);

  const predicted = await predictions(cwd, 'new.csv');
  const column = (name, type, gap) =>
    new ort.Tensor(
      type,
      fresh.map((record) => record[name] ?? gap),
    );
  const { label, probabilities } = await exported(cwd, {
    weight: column('weight', 'float32'),
    age: column('age', 'float32', Number.NaN),
    town: column('town', 'string', ''),
    note: column('note', 'string', ''),
  });
  expect(new Set(label.data).size).toBe(2);
  expect(predicted).toEqual(
    fresh.map((_, row) => ({
      event: 'prediction',
      label: label.data[row],
      probability: expect.closeTo(Math.max(...probabilities.data.slice(2 * row, 2 * row + 2)), 5),
    })),
  );
  expect((await covey(['export', 'run', '--out', 'loans.csv'], { cwd })).stderr).toContain('is not an earlier export');
});

test("a TypeScript model of one's own learns a regression, and needs no plugin afterwards", async () => {
  const rows = range(200).map((i) => ({ wide: (i * 37) % 100, long: i % 13 }));
  const cwd = scratch({
    'net.ts': `
      import { defineModel, type Layer, linear, relu, sequential } from 'covey-fl/models';
      export default defineModel({
        name: 'net',
        build: ({ shape: [inputs], outputs, options }): Layer =>
          sequential({ up: linear(inputs, Number(options.width)), relu, down: linear(Number(options.width), outputs) }),
      });`,
    'plots.csv': csvOf(rows.map((row) => ({ ...row, price: 5000.5 + 10 * row.wide - 50 * row.long }))),
    'new.csv': '50,5\n0,12\n',
    'job.yaml':
      'model: { name: net, width: 16 }\ndata: { path: plots.csv, partition: dirichlet }\nclients: { count: 2 }\ntrain: { batchSize: 8 }',
  });
  expect((await covey(['simulate', 'job.yaml'], { cwd })).stderr).toContain(
    'job.yaml, line 1: model.name: "net" is not known',
  );
  const { metrics } = (
    await simulated(cwd, 'job.yaml', '--out', 'run', '--plugin', 'net.ts', '--set', 'evaluate.on=own')
  ).done;
  expect(metrics.rmse).toBeLessThan(40);
  expect(metrics).not.toHaveProperty('accuracy');

  const values = (await predictions(cwd, 'new.csv')).map(({ value }) => value);
  expect(values).toEqual([expect.closeTo(5250, -2.3), expect.closeTo(4400, -2.3)]);
  const { value } = await exported(cwd, { input: new ort.Tensor('float32', [50, 5, 0, 12], [2, 2]) });
  expect([...value.data]).toEqual(values.map((each) => expect.closeTo(each, 2)));
});

test('an ONNX model reaches a client as data, and one that does not fit is refused before round 1', async () => {
  const columns = ['grams', 'acid', 'noise', 'acid', 'fruit'];
  const wide = (seed) => fruitCsv(150, seed, { columns }).replace('acid', 'sour');
  const cwd = scratch({
    'job.yaml': 'rounds: 5\nmodel: mlp.onnx\nclients: { count: 1 }\ntrain: { batchSize: 8 }',
    'narrow.csv': fruitCsv(50, 1),
  });
  const site = scratch({ 'fruit.csv': wide(1) });
  copyFileSync(packagePath('test', 'fixtures', 'onnx', 'mlp.onnx'), join(cwd, 'mlp.onnx'));
  const refused = await covey(['simulate', 'job.yaml', '--out', 'no', '--set', 'data.path=narrow.csv'], { cwd });
  expect(refused.status).toBe(2);
  expect(existsSync(join(cwd, 'no'))).toBe(false);
  expect(refused.stderr).toContain("it takes examples of shape [4], and the data's have [3]");

  const server = start(
    ['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', '--backend', 'cpu', '--json'],
    { cwd },
  );
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const events = await succeeds(site, 'client', address, '--data', 'fruit.csv', '--state', 'state', '--backend', 'cpu');
  expect((await server.exited).done.metrics.accuracy).toBeGreaterThan(0.9);
  expect(await succeeds(site, 'predict', events.at(-1).modelPath, '--data', 'fruit.csv')).toHaveLength(150);
});

test('real sites pool their statistics in a secure sum, with no training', async () => {
  const sites = range(3).map((site) => [...loans(60, site), { ...loans(1, 9)[0], repaid: `Mr X${site}` }]);
  const cwd = scratch({
    'job.yaml': 'clients: { count: 3 }\nprivacy: { secureAggregation: true }',
    ...Object.fromEntries(sites.map((rows, site) => [`${site}.csv`, csvOf(rows)])),
  });
  const server = start(['stats', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', '--json'], { cwd });
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  await Promise.all(
    range(3).map((site) =>
      succeeds(cwd, 'client', address, '--data', `${site}.csv`, '--state', `s${site}`, '--backend', 'cpu'),
    ),
  );
  const { events, stdout } = await server.exited;
  const ages = sites.flat().flatMap(({ age }) => age ?? []);
  expect(events).toMatchObject([{ event: 'statistics', rows: 183 }]);
  expect(events[0].columns[1]).toMatchObject({
    missing: 183 - ages.length,
    mean: expect.closeTo(ages.reduce((a, b) => a + b) / ages.length, 9),
  });
  expect(events[0].columns[4].withheld).toBe(3);
  expect(stdout).not.toContain('Mr X');
  expect(await succeeds(cwd, 'stats', 'run')).toEqual(events);
});
