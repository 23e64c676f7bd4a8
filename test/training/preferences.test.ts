import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { parseTexts } from '../../datasets/text-records.js';
import { scorePreferences } from '../../domains/language/reward-model-training.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { engineOf, fastBackends } from '../support/engines.js';
import { serveInMemory } from '../support/federation.js';
import { fixture, pretrained } from '../support/language.js';
import { finish } from '../support/methods.js';
import { tinyModel } from '../support/riddles.js';

const read = (...records) => parseTexts({ name: 'pairs.jsonl', text: toJsonLines(records) });

/** The answer with more of "x" wins, and is no longer than the other. */
function pairs(seed, count) {
  const random = new SeededRandom(seed);
  const answer = (xs) => random.shuffled(range(5).map((i) => (i < xs ? 'x' : 'y'))).join('');
  return read(
    ...range(count).map(() => ({
      prompt: 'xy?',
      chosen: answer(3 + random.below(3)),
      rejected: answer(random.below(3)),
    })),
  );
}

const job = (model) => ({
  rounds: 3,
  model,
  clients: { count: 2, quorum: 2 },
  train: { batchSize: 8, optimizer: { name: 'adam', lr: 0.01 } },
});

test.each([
  ['the whole of a model', 'cpu', { ...tinyModel, reward: true }],
  ['an adapter', 'cpu', { name: 'pretrained', from: fixture('llama'), reward: true }],
  ['the whole of a model', fastBackends.at(-1), { ...tinyModel, reward: true }],
])('%s learns preferences across clients on %s, and ranks alike when it is loaded again', async (_, backend, model) => {
  const server = await serveInMemory(job(model), { backend });
  const test = pairs('test', 40);
  const clients = Object.fromEntries([...'ab'].map((id) => [id, { data: { train: pairs(id, 32), test } }]));
  const { metrics } = await finish(server, clients);
  expect(metrics.accuracy).toBeGreaterThan(0.9);
  expect(metrics.loss).toBeLessThan(0.5);

  const saved = await pretrained(dirname((await server.finished).modelPath), model.from ? {} : { lora: false });
  const weights = await saved.start(new SeededRandom(1));
  const again = await (await engineOf('cpu')).scope((compute) => scorePreferences(compute, saved, weights, test));
  expect(again).toEqual({ accuracy: metrics.accuracy, loss: expect.closeTo(metrics.loss, 4) });
});
