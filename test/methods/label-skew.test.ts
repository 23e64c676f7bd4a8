import { describe, expect, test } from 'vitest';
import { subsetRows } from '../../datasets/rows.js';
import { instantiateMethod } from '../../jobs/instance.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range, total } from '../../shared/math.js';
import { pickBy } from '../../shared/objects.js';
import { norm, scale, subtract } from '../../shared/tensor/weights.js';
import { serveInMemory } from '../support/federation.js';
import { brief, finish, imagesOf } from '../support/methods.js';
import { expectClose } from '../support/tensors.js';

const allClasses = imagesOf(0).train;
const rowsOfClass = (label) => range(allClasses.labels.length).filter((row) => allClasses.labels[row] === label);
const skewed = subsetRows(allClasses, [...rowsOfClass('0').slice(0, 6), ...rowsOfClass('1').slice(0, 2)]);

const ONE_STEP = { steps: 1, batchSize: 8, optimizer: { name: 'sgd', lr: 0.5, momentum: 0 } };

/** The weights of a client with 6, 2 and 0 rows of the three classes, after one round. */
async function trainSkewedClient(name, options, train = ONE_STEP) {
  const server = await serveInMemory({
    rounds: 1,
    method: { name, ...brief[name], extractorRate: 1, logitAdjustment: 0, ...options },
    model: { name: 'mlp', hidden: [4] },
    clients: { count: 2, quorum: 2 },
    train,
  });
  const { kept, traffic } = await finish(server, {
    a: { data: { train: skewed } },
    b: { data: { train: allClasses } },
  });
  return { weights: kept[0].weights ?? kept[0], start: traffic.find(({ down }) => down?.start)?.down.start };
}

const pickLayer = (weights, layer) => pickBy(weights, (_, name) => name.includes(layer));

test("logit adjustment follows the gradient of the cross-entropy with the client's log frequencies added", async () => {
  const { weights, start } = await trainSkewedClient('local', { logitAdjustment: 1.5 });
  const applyLayer = (layer, inputs) =>
    Array.from(start[`${layer}.bias`].data).map(
      (bias, unit) => bias + total(inputs.map((x, i) => x * start[`${layer}.weight`].data[unit * inputs.length + i])),
    );
  const expectedBias = Array.from(start['fc2.bias'].data);
  for (const [row, label] of skewed.labels.entries()) {
    const pixels = new Float32Array(start['fc1.weight'].shape[1]);
    skewed.write(row, pixels, 0);
    const hidden = applyLayer('fc1', Array.from(pixels)).map((x) => Math.max(0, x));
    const odds = applyLayer('fc2', hidden).map((logit, i) => Math.exp(logit) * [6.5, 2.5, 0.5][i] ** 1.5);
    for (const i of range(3)) expectedBias[i] -= (0.5 / 8) * (odds[i] / total(odds) - Number(String(i) === label));
  }
  expect(Array.from(weights['fc2.bias'].data)).toEqual(expectedBias.map((bias) => expect.closeTo(bias, 5)));
});

test('over many steps of AdamW, extractorRate is a multiple of the learning rate', async () => {
  const trainExtractor = async (extractorRate, lr) => {
    const train = { steps: 8, batchSize: 4, freeze: 'fc2', optimizer: { name: 'adamw', lr, weightDecay: 0.5 } };
    return (await trainSkewedClient('local', { extractorRate }, train)).weights;
  };
  expectClose(await trainExtractor(0.1, 0.1), await trainExtractor(1, 0.01), 1e-4);
});

test.each(['lg-fedavg', 'fedcg', 'fedpdm'])('%s slows only its extractor, and adjusts its logits', async (name) => {
  const train = async (options) => (await trainSkewedClient(name, options)).weights;
  const plain = await train({});
  const slow = await train({ extractorRate: 0.25 });
  const frozenAndAdjusted = await train({ extractorRate: 0, logitAdjustment: 1 });

  const extractorStep = (weights) => subtract(pickLayer(weights, 'fc1'), pickLayer(frozenAndAdjusted, 'fc1'));
  expect(norm(extractorStep(plain))).toBeGreaterThan(0.01);
  expectClose(extractorStep(slow), scale(extractorStep(plain), 0.25), 1e-5);
  expect(pickLayer(slow, 'fc2')).toEqual(pickLayer(plain, 'fc2'));

  const absentClassBias = (weights) => Object.values(pickLayer(weights, 'fc2.bias'))[0].data[2];
  expect(absentClassBias(frozenAndAdjusted)).toBeGreaterThan(absentClassBias(plain) + 0.05);
});

describe('options that cannot apply are refused', () => {
  const table = { kind: 'table', shape: [3], classes: ['a', 'b'] };
  const create = async (options, model, schema) =>
    instantiateMethod(await resolveJob({ method: { name: 'local', ...options }, model }), schema);

  test('logit adjustment in regression', async () => {
    const regression = { ...table, classes: [], target: { mean: 0, deviation: 1 } };
    await expect(create({ logitAdjustment: 1 }, 'mlp', regression)).rejects.toThrow(
      'method.logitAdjustment: it needs one class for each row, and this is regression',
    );
  });

  test('a slower extractor in a model that has none', async () => {
    await expect(create({ extractorRate: 0.1 }, 'linear', table)).rejects.toThrow('cannot be cut into an extractor');
  });
});
