import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { covey, simulated } from '../support/cli.js';
import { bandImages, fruitCsv, scratch } from '../support/files.js';
import { petNotes, writeCheckpoint } from '../support/pretrained.js';
import { csvOf } from '../support/tables.js';

test('covey init writes a job for DP-SGD, and says what is left to declare', async () => {
  const cwd = scratch({ 'fruit.csv': fruitCsv(300, 1) });
  const flags = ['--set', 'privacy.dp.unit=record', '--set', 'clients.count=2'];
  const { stdout } = await covey(['init', 'fruit.csv', ...flags], { cwd });
  expect(stdout).toContain('give each number or date a range');
  expect(stdout).toContain('batchSize: 15');
  expect(stdout).not.toContain('boosted-trees');
});

const notes = { path: 'notes.csv', label: 'kind', types: { note: 'text' } };

test.each([
  ['an ONNX file', () => ({ model: 'mlp.onnx', data: { path: 'wide.csv' } })],
  ['the head of an encoder', () => ({ model: writeCheckpoint('sentence'), data: notes })],
  ['an encoder with LoRA', () => ({ model: { name: writeCheckpoint('sentence'), finetune: 'lora' }, data: notes })],
  [
    'augmented images, pooled',
    () => ({
      method: 'central',
      model: 'linear',
      data: { path: 'images' },
      train: { steps: 2, augment: { rotation: 10 } },
    }),
  ],
])('DP-SGD trains %s', async (_, createJob) => {
  const privacy = { dp: { unit: 'record', sampleRate: 0.2 } };
  const images = Object.entries(bandImages(30, 'train')).map(([name, bytes]) => [`images/${name}`, bytes]);
  const cwd = scratch({
    ...Object.fromEntries(images),
    'job.yaml': JSON.stringify({ rounds: 1, clients: { count: 1 }, train: { steps: 2 }, privacy, ...createJob() }),
    'mlp.onnx': readFileSync(packagePath('test', 'fixtures', 'onnx', 'mlp.onnx')),
    'wide.csv': fruitCsv(30, 1, { columns: ['grams', 'acid', 'noise', 'acid', 'fruit'] }).replace('acid', 'sour'),
    'notes.csv': csvOf(petNotes(30, 1)),
  });
  const { done } = await simulated(cwd, 'job.yaml', '--out', 'run');
  expect(done.metrics.epsilon).toBeGreaterThan(0);
  expect(done.metrics.loss).toBeGreaterThan(0);
});
