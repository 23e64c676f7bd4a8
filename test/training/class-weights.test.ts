import { describe, expect, test } from 'vitest';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { findMethod } from '../../jobs/resolve.js';
import { pickBy } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import oracle from '../fixtures/class-weights.json' with { type: 'json' };
import { serveInMemory, tableOf } from '../support/federation.js';
import { brief, finish, runMethod } from '../support/methods.js';
import { joinAsSite, OBJECTIVE_CASES, taggedPoints } from '../support/objectives.js';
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

describe('with other objectives', () => {
  async function run(name, controls) {
    const { job } = OBJECTIVE_CASES[name];
    const server = await serveInMemory({ ...job, rounds: 1, clients: { count: 1 }, train: { steps: 1, ...controls } });
    joinAsSite(server, name, 1);
    return { loss: (await server.finished).last.metrics.trainLoss };
  }

  test.each([
    ['multilabel', 'east'],
    ['segmentation', '1'],
  ])("a %s job's first loss grows in step with a class's weight, and the other keys change it", async (name, label) => {
    const losses = [];
    for (const weight of [1, 2, 3]) losses.push((await run(name, { classWeights: { [label]: weight } })).loss);
    expect(losses[0]).toBeCloseTo((await run(name, {})).loss, 5);
    expect(losses[1]).toBeGreaterThan(losses[0] + 0.01);
    expect(losses[2] - losses[1]).toBeCloseTo(losses[1] - losses[0], 4);
    expect((await run(name, { focalGamma: 2, labelSmoothing: 0.1 })).loss).toBeLessThan(losses[0] - 0.1);
  });

  test("a label's balanced weight is its negatives over its positives, and masks have none", async () => {
    const examples = taggedPoints(60, 1);
    const job = {
      ...OBJECTIVE_CASES.multilabel.job,
      rounds: 1,
      clients: { count: 1 },
      train: { classWeights: 'balanced' },
    };
    const server = await serveInMemory(job);
    const collector = new ExampleCollector('the examples', createReadOptions(job.data), {});
    for (const [row, example] of examples.entries()) collector.add(example, row + 1);
    server.client('a', { data: { train: collector.rows } });
    const { classes, classWeights } = (await server.finished).instance.schema;
    const positives = classes.map((tag) => examples.filter(({ label }) => label.includes(tag)).length);
    expect(classWeights).toEqual(positives.map((count) => (60 - count) / count));
    await expect(run('segmentation', { classWeights: 'balanced' })).rejects.toThrow('pool no counts for segmentation');
  });
});
