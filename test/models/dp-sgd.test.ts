import { describe, expect, test } from 'vitest';
import { sealExamples } from '../../domains/classification/sealed-examples.js';
import { fitLocal } from '../../domains/training.js';
import { jobSchema } from '../../federation/job.js';
import { computeDpSgdEpsilon } from '../../federation/privacy/dp-sgd.js';
import { crossEntropy } from '../../kernels/graph/functions.js';
import { buildClassifier } from '../../models/classifiers/zoo.js';
import { initialWeights, Pass, traceVariables } from '../../models/nn/layer.js';
import { sumClippedGradients } from '../../models/training/clipped-gradients.js';
import { mean, range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32, int32 } from '../../shared/tensor/tensor.js';
import { add, norm, scale, subtract, zerosLike } from '../../shared/tensor/weights.js';
import opacus from '../fixtures/dp-sgd.json';
import { engineOf, fastBackends } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const toTensor = ({ data, shape }) => float32(data, shape);
const toTensors = (stored) => mapValues(stored, toTensor);
const deviationOf = (values) => Math.sqrt(mean(values.map((value) => value ** 2)));

function createCase(options, x, labels, weights) {
  const shape = x.shape.slice(1);
  const width = countElements(shape);
  const schema = { kind: shape.length > 1 ? 'image' : 'table', shape, classes: ['a', 'b', 'c'] };
  const model = buildClassifier(options, schema);
  const write = (row, target, offset) => target.set(x.data.subarray(row * width, (row + 1) * width), offset);
  const start = weights
    ? mapValues(model.tensors, (spec, name) => ({ ...spec, ...toTensor(weights[name]), role: spec.role }))
    : initialWeights(model.tensors, new SeededRandom(1));
  return {
    model,
    schema,
    weights: start,
    data: { shape, size: labels.length, labels: Int32Array.from(labels), write },
  };
}

const openCase = ({ options, x, y, weights }) => createCase(options, toTensor(x), y, weights);

/** By default, one step on every row with no noise, in which the weights lose the sum of the clipped gradients. */
async function runDpSgd(backend, { model, schema, weights, data }, plan, train = {}, overrides = {}) {
  const { batchSize = 2, optimizer = { lr: batchSize, momentum: 0 } } = train;
  const job = jobSchema.parse({ train: { batchSize, optimizer } });
  const fullPlan = { unit: 'record', sampleRate: 1, stepsPerRound: 1, clipNorm: 1, noiseMultiplier: 0, ...plan };
  const client = {
    model,
    round: 1,
    random: new SeededRandom(1),
    data: { train: sealExamples(data, fullPlan, () => {}) },
  };
  const engine = await engineOf(backend);
  const result = await engine.scope((compute) =>
    fitLocal({ job, schema }, { ...client, compute }, { weights, ...overrides }),
  );
  return { trained: result.weights, sum: subtract(weights, result.weights) };
}

/** A loss of the caller's own might mix rows, so each row then gets a pass of its own. */
const ROW_BY_ROW = { loss: (logits, labels) => crossEntropy(logits, labels) };

describe.each(fastBackends)('on %s', (backend) => {
  // The CNN has every kind of layer, and each graph costs a software GPU a quarter of a second to compile.
  describe.each(backend === 'cpu' ? opacus.models : opacus.models.slice(-1))('$options.name', (stored) => {
    const { clipNorm } = stored;

    test("each example's gradient is Opacus's", async () => {
      const { model, weights } = openCase(stored);
      const batch = { x: toTensor(stored.x), y: int32(stored.y), chosen: float32(stored.y) };
      await (await engineOf(backend)).scope(async (compute) => {
        const step = (await compute.load(weights)).step(batch, ({ x, y, chosen }, trace) => {
          const losses = crossEntropy(model.forward(x, new Pass(trace)), y);
          return sumClippedGradients(losses.mul(chosen).sum(), traceVariables(trace, model.tensors), 1e6);
        });
        for (const [row, expected] of stored.examples.entries()) {
          const chosen = float32(stored.y.map((_, i) => Number(i === row)));
          expectClose(await step({ ...batch, chosen }), toTensors(expected), 1e-5);
        }
      });
    });

    test("the clipped sum is Opacus's, and so are the weights after three steps with momentum", async () => {
      const { sum } = await runDpSgd(backend, openCase(stored), { clipNorm });
      expectClose(sum, toTensors(stored.clippedSum), 1e-5);
      const { trained } = await runDpSgd(
        backend,
        openCase(stored),
        { clipNorm, stepsPerRound: 3 },
        { optimizer: { lr: 0.1 } },
      );
      expectClose(trained, toTensors(stored.trained), 1e-5);
    });

    test("an entity's mean gradient is clipped as one", async () => {
      const opened = openCase(stored);
      const data = { ...opened.data, entities: ['ann', 'bo', 'ann', 'cy', 'bo'] };
      const { sum } = await runDpSgd(backend, { ...opened, data }, { unit: 'entity', clipNorm: clipNorm / 2 });
      const clipped = [[0, 2], [1, 4], [3]].map((rows) => {
        const total = rows.map((row) => toTensors(stored.examples[row])).reduce((a, b) => add(a, b));
        return scale(total, Math.min(1 / rows.length, clipNorm / 2 / norm(total)));
      });
      expectClose(
        sum,
        clipped.reduce((a, b) => add(a, b)),
        1e-5,
      );
    });

    test('a row whose gradient overflows counts as if it were not there', async () => {
      const x = toTensor(stored.x);
      const huge = range(x.data.length / 5).map(() => 3e38);
      const withCanary = float32([...x.data, ...huge], x.shape.with(0, 6));
      // Under one label or another the model is sure and right, and the gradient is truly 0.
      for (const label of range(3)) {
        const opened = createCase(stored.options, withCanary, [...stored.y, label], stored.weights);
        expectClose((await runDpSgd(backend, opened, { clipNorm })).sum, toTensors(stored.clippedSum), 1e-5);
      }
    });
  });

  // Each bound is six standard errors or more from what it expects.
  test('every step adds the stated noise, whether or not it draws a row, and the seed does not repeat it', async () => {
    const opened = createCase({ name: 'linear' }, float32(new Float32Array(2000), [1, 2000]), [0]);
    const plan = { sampleRate: 1e-6, stepsPerRound: 4, clipNorm: 0.5, noiseMultiplier: 3 };
    const [first, second] = [await runDpSgd(backend, opened, plan), await runDpSgd(backend, opened, plan)];
    expect(Math.abs(deviationOf([...first.sum.weight.data]) / 3 - 1)).toBeLessThan(0.06);
    expect(Math.abs(deviationOf([...subtract(first.sum, second.sum).weight.data]) / 3 - Math.SQRT2)).toBeLessThan(
      0.085,
    );
    expect(first.sum.bias.data.every((value) => value !== 0)).toBe(true);
  });
});

test('LeNet gives the same sum from one pass as from a pass for each row', async () => {
  const opened = createCase({ name: 'lenet' }, randomTensor([3, 1, 16, 16], 'x'), [0, 1, 2]);
  const together = await runDpSgd('cpu', opened, { clipNorm: 0.5 }, { batchSize: 3 });
  const apart = await runDpSgd('cpu', opened, { clipNorm: 0.5 }, { batchSize: 3 }, ROW_BY_ROW);
  expect(norm(apart.sum)).toBeGreaterThan(0.1);
  expectClose(together.sum, apart.sum, 1e-6);
});

test('each row is drawn on its own, at the sample rate, and not by the seed', async () => {
  const [rows, stepsPerRound] = [400, 20];
  const identity = float32(
    range(rows * rows).map((i) => Number(i % (rows + 1) === 0)),
    [rows, rows],
  );
  const opened = createCase(
    { name: 'linear', bias: false },
    identity,
    range(rows).map(() => 0),
  );
  // Row i moves only column i, and by the same amount each time that it is drawn.
  const countDraws = async () => {
    const plan = { sampleRate: 0.25, stepsPerRound, clipNorm: 1e-3 };
    const { sum } = await runDpSgd('cpu', { ...opened, weights: zerosLike(opened.weights) }, plan, { batchSize: 64 });
    return range(rows).map((row) => Math.round(-sum.weight.data[row] / (1e-3 * Math.sqrt(2 / 3))));
  };
  const counts = await countDraws();
  expect(Math.abs(mean(counts) - 5)).toBeLessThan(0.6);
  // The binomial's variance is 3.75. Shuffled epochs would have none.
  expect(Math.abs(mean(counts.map((count) => (count - 5) ** 2)) - 3.75)).toBeLessThan(1.7);
  expect(await countDraws()).not.toEqual(counts);
});

test('a penalty on the weights is added outside the clipping', async () => {
  const [stored] = opacus.models;
  const opened = openCase(stored);
  const penalty = ({ trace }) => trace.variable('bias').sum().mul(50);
  const { sum } = await runDpSgd('cpu', opened, { clipNorm: stored.clipNorm }, {}, { penalty });
  const expected = toTensors(stored.clippedSum);
  expectClose(sum, { ...expected, bias: float32(expected.bias.data.map((value) => value + 100)) }, 1e-5);
});

test.each(opacus.epsilons)(
  "epsilon is Opacus's after $steps steps at a rate of $sampleRate",
  ({ steps, epsilon, ...plan }) => {
    const ours = computeDpSgdEpsilon({ ...plan, stepsPerRound: steps / 10, delta: 1e-5 }, 10);
    expect(ours).toBeGreaterThan(epsilon - 0.004);
    expect(ours).toBeLessThan(epsilon * 1.01);
  },
);
