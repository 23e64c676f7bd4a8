import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { Engine } from '../../kernels/engine.js';
import { getWeightsAsset } from '../../models/language/checkpoint.js';
import { readStatus } from '../../server/storage/run-folder.js';
import { AssetFolder } from '../../shared/node/asset-folder.js';
import { simulate } from '../../simulations/index.js';
import { backendOf } from '../support/engines.js';
import { serveInMemory } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { fixture } from '../support/language.js';
import { riddles, riddlesOf } from '../support/riddles.js';

const job = { rounds: 1, clients: { count: 1 }, model: { name: 'pretrained', from: fixture('gpt2'), lora: {} } };

test('a client declines a job that cannot fit before it downloads the weights, and names a budget that is enough', async () => {
  const server = await serveInMemory(job);
  const weights = getWeightsAsset(server.run.inputs.checkpoints.get('').manifest);
  const assets = new AssetFolder(scratch());
  const joinWith = async (memory) =>
    server.client('a', { data: riddlesOf('x'), assets, engine: new Engine(await backendOf('cpu'), { memory }) }).done;

  const refusal = await joinWith('20MB').catch((error) => error);
  expect(refusal).toMatchObject({ code: 'input', message: expect.stringContaining('needs about') });
  expect(await assets.has(weights)).toBe(false);
  expect(server.matching({ event: 'declined' })).toHaveLength(1);

  await joinWith(/--memory ([\d.]+[MG]B)/.exec(refusal.message)[1]);
  expect(await assets.has(weights)).toBe(true);
  expect((await server.finished).last.clients).toBe(1);
});

test('a simulation that cannot fit stores no run', async () => {
  const folder = scratch({ 'riddles.jsonl': toJsonLines(riddles('x')) });
  const options = { out: join(folder, 'run'), backend: 'cpu', memory: '20MB' };
  await expect(simulate({ ...job, data: { path: join(folder, 'riddles.jsonl') } }, options)).rejects.toThrow(
    /^Training .* tokens \(.*riddles.jsonl, line \d+\) needs about/,
  );
  await expect(readStatus(options.out)).rejects.toThrow('holds no run');
});
