import { expect, test } from 'vitest';
import { serveInMemory } from '../support/federation.js';
import { STORED_EXPECTATIONS, testDpoLikeTrl } from '../support/fine-tuning.js';
import { riddlesOf, runOnRiddles, tinyModel } from '../support/riddles.js';

// test/slow/ repeats these on WebGPU.
testDpoLikeTrl(STORED_EXPECTATIONS, ['cpu']);

test('DPO starts at a loss of log 2, and learns to prefer the chosen answers', async () => {
  const first = await runOnRiddles('dpo', { rounds: 1 });
  expect(first.metrics.trainLoss).toBeCloseTo(Math.LN2, 5);
  const { metrics } = await runOnRiddles('dpo', { rounds: 3 });
  // A reference model that followed the policy would start every round at log 2.
  expect(metrics.trainLoss).toBeLessThan(first.metrics.loss);
  expect(metrics.loss).toBeLessThan(metrics.trainLoss);
  expect(metrics.rewardAccuracy).toBe(1);
});

test('DPO refuses a record that is no preference, by its line', async () => {
  const server = await serveInMemory({ method: 'dpo', model: tinyModel, clients: { count: 1 } });
  await expect(server.client('a', { data: riddlesOf('x') }).done).rejects.toThrow(
    'riddles.jsonl, line 1: this method needs "chosen" and "rejected" answers.',
  );
});
