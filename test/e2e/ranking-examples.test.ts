import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { sets, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';

/** Each example is cut to two steps a round, and to the fewest rounds that reach its method's last stage. */
test.each([
  ['unifar', 'ndcg10', {}],
  ['t-mkr', 'mrr', {}],
  ['fair-moe', 'overlap', { 'model.pretrain.steps': 2, 'model.pretrain.generate.users': 100, rounds: 3 }],
  ['unpair-gr', 'hr10', { 'method.tokenizer': { rounds: 1, epochs: 1 }, 'data.generate.users': 60, rounds: 2 }],
  [
    'lasar',
    'hr10',
    { 'model.stages': { plain: 1, latent: 1 }, 'data.generate.users': 24, 'train.batchSize': 4, rounds: 3 },
  ],
  ['calir', 'ndcg10', { 'model.tokenizerSteps': 2 }],
  ['realign', 'ndcg10', { 'model.warmRounds': 1, rounds: 2 }],
  ['pre-route', 'routeAccuracy', {}],
])('the %s example runs, and reports %s', async (name, metric, settings) => {
  const example = packagePath('examples', `${name}.yaml`);
  const { done } = await simulated(scratch(), example, ...sets({ rounds: 1, 'train.steps': 2, ...settings }));
  expect(done.metrics).toHaveProperty(metric, expect.any(Number));
});
