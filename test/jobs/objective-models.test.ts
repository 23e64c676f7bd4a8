import { join } from 'node:path';
import { expect, test } from 'vitest';
import { exportSavedClassifier, predictFile } from '../../domains/classification/node/saved-model.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { engineOf } from '../support/engines.js';
import { serveInMemory } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { joinAsSite, OBJECTIVE_CASES, wave } from '../support/objectives.js';
import { csvOf } from '../support/tables.js';

disableTelemetry();
const ort = await import('onnxruntime-node');

/** Two sites train a case's job. */
async function train(name) {
  const server = await serveInMemory({ ...OBJECTIVE_CASES[name].job, clients: { count: 2 } });
  for (const seed of [1, 2]) joinAsSite(server, name, seed);
  return { metrics: (await server.finished).last.metrics, folder: server.out };
}

async function predict(folder, records, options) {
  const data = join(scratch({ 'new.csv': csvOf(records) }), 'new.csv');
  return predictFile(await engineOf('cpu'), folder, { data, ...options });
}

test('a multi-label model predicts all the labels that apply, and its export gives the same probabilities', async () => {
  const { folder } = await train('multilabel');
  const points = [
    { x: 2, y: 2 },
    { x: 1, y: -3 },
    { x: -2, y: -2 },
  ];
  expect((await predict(folder, points)).text).toBe('labels\neast|north\neast|low\nlow');

  const { predictions } = await predict(folder, points, { probabilities: true });
  const session = await ort.InferenceSession.create((await exportSavedClassifier(folder)).bytes, {
    intraOpNumThreads: 1,
  });
  const values = points.flatMap(({ x, y }) => [x, y]);
  const { probabilities } = await session.run({ input: new ort.Tensor('float32', values, [3, 2]) });
  const expected = predictions.flatMap((each) => ['east', 'low', 'north'].map((name) => each.probabilities[name]));
  expect([...probabilities.data]).toEqual(expected.map((value) => expect.closeTo(value, 5)));
});

test('windows are classified by what no single step shows', async () => {
  const { metrics, folder } = await train('trend');
  expect(metrics.accuracy).toBeGreaterThan(0.9);
  const steps = wave(12, 'new');
  const { predictions } = await predict(folder, steps);
  const expected = steps
    .slice(1)
    .map(({ step, level }) => [String(step), level > steps[step - 1].level ? 'rising' : 'falling']);
  expect(predictions.map(({ lastStepTime, label }) => [lastStepTime, label])).toEqual(expected);
});
