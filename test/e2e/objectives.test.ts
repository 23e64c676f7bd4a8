import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { decode } from 'fast-png';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../dist/client/node/index.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { mean, total } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, simulated } from '../support/cli.js';
import { serve } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { joinAsSite, OBJECTIVE_CASES, wave } from '../support/objectives.js';

disableTelemetry();
const cpu = ['--backend', 'cpu'];

/** An app and two sites train under secure aggregation. */
async function trainApps(name) {
  const { job, createExamples, layout } = OBJECTIVE_CASES[name];
  const server = await serve({ ...job, clients: { count: 3 }, privacy: { secureAggregation: true } });
  const client = createClient({ state: scratch(), backend: 'cpu', data: createExamples(0), ...layout });
  onTestFinished(() => client.close());
  for (const seed of [1, 2]) joinAsSite(server, name, seed);
  await client.join(server.address, { name: 'app' });
  return { metrics: (await server.finished).last.metrics, client };
}

test('apps learn several labels', async () => {
  const { metrics, client } = await trainApps('multilabel');
  expect(metrics.microF1).toBeGreaterThan(0.85);
  expect(metrics.auc).toBeGreaterThan(0.95);
  expect(
    await client.predict([
      { x: 2, y: 2 },
      { x: 1, y: -3 },
    ]),
  ).toEqual([{ labels: ['east', 'north'] }, { labels: ['east', 'low'] }]);
});

test('apps learn masks', async () => {
  const { metrics, client } = await trainApps('segmentation');
  expect(metrics.dice).toBeGreaterThan(0.9);
  const [{ features, mask }] = OBJECTIVE_CASES.segmentation.createExamples('new');
  const [prediction] = await client.predict([features]);
  expect(mask.filter((value, pixel) => value !== prediction.mask[pixel]).length).toBeLessThan(3);
});

test('apps learn a forecast that beats persistence', async () => {
  const { metrics, client } = await trainApps('forecast');
  // A quarter of a period on, a wave has moved by its amplitude, as a root mean square.
  expect(metrics.persistenceRmse).toBeCloseTo(10, 0);
  expect(metrics.rmse).toBeLessThan(2);
  const [{ value }] = await client.predict(wave(5, 'new').slice(1));
  expect(value).toBeLessThan(-7);
});

test("a segmentation's masks, its export and its scores agree", async () => {
  const cwd = scratch();
  const discs = packagePath('examples', 'discs');
  await simulated(cwd, packagePath('examples', 'segmentation.yaml'), '--set', 'rounds=3', '--out', 'run');
  const predict = () => covey(['predict', 'run', '--data', discs, '--out', 'masks', ...cpu], { cwd });
  const { stdout, stderr } = await predict();
  const readPixels = (path) => [...decode(readFileSync(path)).data];
  const pairs = parse(stdout, { columns: true }).map(({ file, mask }) => ({
    image: readPixels(file),
    predicted: readPixels(join(cwd, mask)),
    actual: readPixels(file.replace(/images(?=.\d)/, 'masks')),
  }));
  expect(pairs, stderr).toHaveLength(60);
  expect((await predict()).stderr).toContain('exists. Choose another --out.');

  const [predicted, actual] = ['predicted', 'actual'].map((key) => pairs.flatMap((pair) => pair[key]));
  const dice =
    (2 * total(predicted.map((value, i) => Math.min(value, actual[i])))) / (total(predicted) + total(actual));
  const evaluation = await covey(['evaluate', 'run', '--data', discs, '--json', ...cpu], { cwd });
  expect(JSON.parse(evaluation.stdout).metrics.dice).toBeCloseTo(dice, 4);
  expect(dice).toBeGreaterThan(0.6);

  await covey(['export', 'run'], { cwd });
  const ort = await import('onnxruntime-node');
  const session = await ort.InferenceSession.create(join(cwd, 'run', 'model.onnx'), { intraOpNumThreads: 1 });
  const input = new ort.Tensor(
    'float32',
    pairs[0].image.map((value) => value / 255),
    [1, 1, 32, 32],
  );
  expect([...(await session.run({ input })).mask.data].map((index) => 255 * index)).toEqual(pairs[0].predicted);
});

test("a forecast's predictions give its error and that of persistence", async () => {
  const cwd = scratch();
  const data = packagePath('examples', 'load.csv');
  await simulated(cwd, packagePath('examples', 'forecast.yaml'), '--set', 'rounds=2', '--out', 'run');
  const records = parse(readFileSync(data), { columns: true });
  const rowOf = new Map(records.map(({ building, time }, row) => [building + time, row]));
  const { stdout } = await covey(['predict', 'run', '--data', data, ...cpu], { cwd });
  const forecasts = parse(stdout, { columns: true })
    .map(({ entity, lastStepTime: time, value }) => ({
      value,
      now: records[rowOf.get(entity + time)],
      later: records[rowOf.get(entity + time) + 3],
    }))
    .filter(({ now, later }) => later?.building === now.building);
  const computeRmse = (guess) => Math.sqrt(mean(forecasts.map((each) => (guess(each) - each.later.load) ** 2)));
  const { metrics } = JSON.parse((await covey(['evaluate', 'run', '--data', data, '--json', ...cpu], { cwd })).stdout);
  expect(metrics.rmse).toBeCloseTo(
    computeRmse(({ value }) => value),
    3,
  );
  expect(metrics.persistenceRmse).toBeCloseTo(
    computeRmse(({ now }) => now.load),
    3,
  );
  expect(metrics.rmse).toBeLessThan(metrics.persistenceRmse / 2);
});
