import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ensureOnnxPython } from '../../bench/python.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { csvOf, loans } from '../support/tables.js';

const cwd = scratch({ 'loans.csv': csvOf(loans(300, 1)) });
const script = packagePath('test', 'slow', 'own_models.py');
const python = (...args) =>
  JSON.parse(
    execFileSync(ensureOnnxPython(), [script, ...args], { cwd, env: { ...process.env, ORT_DISABLE_TELEMETRY: '1' } }),
  );

async function trained(name, data, settings) {
  const { done } = await simulated(cwd, '--out', name, ...sets({ 'data.path': data, 'clients.count': 2, ...settings }));
  expect((await covey(['export', name], { cwd })).status).toBe(0);
  const { events } = await covey(['predict', name, '--data', data, '--backend', 'cpu', '--json'], { cwd });
  const wanted = events.map(({ label, probability }) => ({ label, probability: expect.closeTo(probability, 4) }));
  return { accuracy: done.metrics.accuracy, wanted };
}

// In CI, the comparison of gradients has the others too.
const names = process.env.CI
  ? ['cnn', 'encoder', 'bert']
  : ['mlp', 'cnn', 'resnet18', 'encoder', 'bert', 'lstm', 'unet-classifier'];

beforeAll(() => void python('prepare', ...names));

test.each(names)('%s trains in a federation, loads back into its module, and exports', async (name) => {
  const train = { epochs: 2, batchSize: 16, optimizer: { name: 'adam', lr: name === 'resnet18' ? 1e-3 : 1e-2 } };
  const { accuracy, wanted } = await trained(name, `${name}.npz`, { model: `${name}.onnx`, rounds: 6, train });
  expect(accuracy).toBeGreaterThan(0.85);
  expect(python('arrays', name)).toEqual({ torch: wanted, onnxruntime: wanted });
});

test("an export takes a mixed table's raw columns in Python", async () => {
  const { wanted } = await trained('loans', 'loans.csv', { rounds: 3 });
  expect(new Set(wanted.map(({ label }) => label)).size).toBe(2);
  expect(python('table', join('loans', 'model.onnx'), 'loans.csv')).toEqual(wanted);
});
