import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../dist/client/node/index.js';
import { predictFile } from '../../domains/classification/node/saved-model.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { covey, sets, simulated, start } from '../support/cli.js';
import { engineOf } from '../support/engines.js';
import { serve } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { petNotes, writeCheckpoint } from '../support/pretrained.js';
import { csvOf } from '../support/tables.js';

test('the job that init writes resumes to the same bits, and its model is scored', async () => {
  const cwd = scratch({ 'notes.csv': csvOf(petNotes(100, 1)) });
  const settings = sets({ model: writeCheckpoint('sentence'), 'data.types.note': 'text' });
  expect((await covey(['init', 'notes.csv', '--out', 'job.yaml', ...settings], { cwd })).status).toBe(0);
  const simulate = (out, rounds) => simulated(cwd, 'job.yaml', '--out', out, '--workers', '1', ...sets({ rounds }));
  await simulate('resumed', 2);
  const { done } = await simulate('resumed', 4);
  expect(done.modelSha256).toBe((await simulate('whole', 4)).done.modelSha256);

  const { tensors } = decodeSafetensors(readFileSync(join(cwd, 'whole', 'model.safetensors')));
  expect(Object.keys(tensors).sort()).toEqual(['classifier.bias', 'classifier.weight']);
  const scored = await covey(['evaluate', 'whole', '--data', 'notes.csv', '--backend', 'cpu', '--json'], { cwd });
  expect(scored.events.at(-1).metrics.testRows).toBe(100);
});

test('an app, and a site whose cache is empty, train an adapter, and the app then predicts as the server would', async () => {
  const server = await serve({
    rounds: 2,
    model: { name: 'encoder', from: writeCheckpoint('bert'), lora: true },
    data: { label: 'kind', types: { note: 'text' } },
    clients: { count: 2, quorum: 2 },
    train: { optimizer: { name: 'adam', lr: 0.01 } },
  });
  const cwd = scratch({ 'notes.csv': csvOf(petNotes(20, 2)) });
  const site = start(['client', server.address, '--data', 'notes.csv', '--state', 'state', '--backend', 'cpu'], {
    cwd,
    env: { XDG_CACHE_HOME: scratch() },
  });
  const app = createClient({ state: scratch(), backend: 'cpu', data: petNotes(20, 1) });
  onTestFinished(() => app.close());
  await app.join(server.address, { name: 'app' });
  const { status, stderr } = await site.exited;
  expect(status, stderr).toBe(0);

  const { modelPath } = await server.finished;
  const { predictions } = await predictFile(await engineOf('cpu'), modelPath, { data: join(cwd, 'notes.csv') });
  expect(await app.predict(petNotes(20, 2))).toEqual(predictions);
});
