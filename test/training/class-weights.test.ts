import { describe, expect, test } from 'vitest';
import { findMethod } from '../../jobs/resolve.js';
import { pickBy } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import oracle from '../fixtures/class-weights.json' with { type: 'json' };
import { serveInMemory, tableOf } from '../support/federation.js';
import { brief, finish, runMethod } from '../support/methods.js';
import { rareDisease } from '../support/rare-disease.js';
import { REGISTRY_CASES } from '../support/registry-cases.js';
import { csvOf } from '../support/tables.js';
import { expectClose } from '../support/tensors.js';

describe('on a table with 2% positives', () => {
  const [train, held] = [rareDisease(4000, 1), rareDisease(10_000, 2)];
  // Site a has half of the ill patients, and site d has none.
  const siteOf = (row) => (row % 50 === 0 ? 'aabc'[(row / 50) % 4] : 'abcd'[row % 4]);
  const rowsOf = (records, site) => tableOf(csvOf(records.filter((_, row) => siteOf(row) === site)));
  const clients = Object.fromEntries(
    [...'abcd'].map((site) => [site, { data: { train: rowsOf(train, site), test: rowsOf(held, site) } }]),
  );
  // One step on all of a site's rows makes each round a step of gradient descent on the pooled loss.
  const run = async (classWeights, job) =>
    finish(
      await serveInMemory({
        rounds: 80,
        model: 'linear',
        clients: { count: 4, quorum: 4 },
        train: { classWeights, batchSize: 2000, optimizer: { name: 'sgd', lr: 3, momentum: 0 } },
        evaluate: { every: 1000, positive: 'ill' },
        ...job,
      }),
      clients,
    );

  test.each([
    ['none', undefined],
    ['balanced', 'balanced'],
    ['tenfold', { ill: 10 }],
  ])("class weights of %s give scikit-learn's sensitivity and specificity", async (name, classWeights) => {
    const { metrics } = await run(classWeights);
    for (const [metric, expected] of Object.entries(oracle.table[name]))
      expect(Math.abs(metrics[metric] - expected), metric).toBeLessThan(0.011);
  });

  test('the weights come from the pooled counts, also under secure aggregation', async () => {
    const plain = await run('balanced', { rounds: 1 });
    const secure = await run('balanced', { rounds: 1, privacy: { secureAggregation: {} } });
    expect(plain.instance.schema.classWeights).toEqual(oracle.balancedWeights);
    expect(secure.instance.schema.classWeights).toEqual(oracle.balancedWeights);
    expectClose(secure.model, plain.model, 1e-5);
  });
});

test.each(REGISTRY_CASES.filter(({ kind }) => kind === 'classifier'))(
  '$method trains with the class weights',
  async ({ method }) => {
    const count = (await findMethod(method)).pooled ? 1 : 2;
    const learn = async (classWeights) => {
      const train = { classWeights, batchSize: 32, optimizer: { name: 'sgd', lr: 0.05 } };
      const { model, kept, metrics } = await runMethod({ name: method, ...brief[method] }, { rounds: 1, count, train });
      const tensors = pickBy(collectTensors({ model, kept }), ({ dtype }) => dtype === 'float32');
      return { tensors, loss: metrics.trainLoss };
    };
    const plain = await learn(undefined);
    const doubled = await learn({ 0: 2, 1: 2, 2: 2 });
    // The round is one step, whose loss is measured before the step.
    expect(doubled.loss).toBeCloseTo(2 * plain.loss, 4);
    expect(norm(subtract(doubled.tensors, plain.tensors))).toBeGreaterThan(1e-3);
  },
);
