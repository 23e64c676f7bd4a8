import { expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { projection, withLora } from '../../models/language/transformer-layers.js';
import { Pass, traceVariables } from '../../models/nn/layer.js';
import { computeFairnessMetrics, evaluateFairness } from '../../models/ranking/fair-moe/evaluation.js';
import { computeGates, withExperts } from '../../models/ranking/fair-moe/experts.js';
import { counterfactualLosses } from '../../models/ranking/fair-moe/network.js';
import { maxStatedAttributes, PromptTokenizer, UNSTATED } from '../../models/ranking/fair-moe/prompts.js';
import { range, total } from '../../shared/math.js';
import { mapValues, selectByPrefix } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { computed, near, rankerOf, runOnRankings } from '../support/rankings.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const options = { gates: 'learned', trainsA: true };
const base = projection(5, 4, {});
const buildLayer = (on) => withExperts(3, options, on)(base, 2, 4);
const weights = mapValues(buildLayer().tensors, ({ shape }, name) => randomTensor(shape, name));
const x = randomTensor([2, 5], 'x');

test('with new experts the scores are the base model’s', async () => {
  const whole = await rankerOf('fair-moe');
  const adapted = await rankerOf('fair-moe', {}, { base: whole.weights });
  const queries = [{ history: ['item1', 'item2'], attributes: { age: 'old' } }, { history: [] }];
  expect(Object.keys(adapted.weights).every((name) => /[qv]_proj\.(experts|gate)/.test(name))).toBe(true);
  expect(await adapted.rank(queries)).toEqual(await whole.rank(queries));
});

test('with only the common expert on, the layer is plain LoRA', async () => {
  const on = float32([1, 0, 0, 1, 0, 0], [2, 3]);
  const { mixed, plain } = await computed(
    { ...weights, ...selectByPrefix('experts.0.', weights) },
    { x, on },
    (given, trace) => ({
      mixed: buildLayer(given.on).forward(given.x, new Pass(trace)),
      plain: withLora(base, 2, 4).forward(given.x, new Pass(trace)),
    }),
  );
  expectClose({ y: mixed }, { y: plain }, 1e-6);
});

test('gates add up to 1, and an expert that is off gets no gradient at all', async () => {
  const on = float32([1, 0, 1, 1, 0, 0], [2, 3]);
  const { gates, ...weightGradients } = await computed(weights, { x, on }, (given, trace) => ({
    gates: computeGates(given.x, given.on, new Pass(trace), options),
    ...gradients(buildLayer(given.on).forward(given.x, new Pass(trace)).square().sum(), traceVariables(trace, weights)),
  }));
  expect(rowViews(gates).map((row) => total([...row]))).toEqual(near([1, 1]));
  const hasGradient = (e) =>
    Object.values(selectByPrefix(`experts.${e}.`, weightGradients)).map(({ data }) => data.some(Boolean));
  expect(hasGradient(0)).toEqual([true, true]);
  expect(hasGradient(1)).toEqual([false, false]);
  expect(hasGradient(2)).toEqual([true, true]);
});

const catalogue = {
  items: range(30).map((id) => ({ id })),
  attributes: { a: ['x', 'y'], b: ['x', 'y', 'z'], c: ['x', 'y'] },
};
const template = new PromptTokenizer(catalogue, { history: 2, attributes: true, experts: true });

test('a twin differs in every stated attribute and nowhere else', () => {
  const random = new SeededRandom(1);
  for (const profile of range(20).map(() => template.sampleAttributes([0, 2, 1], 1, 2, random))) {
    const [own, twin] = rowViews(
      template.pack(
        [profile, template.sampleCounterfactual(profile, random)].map((each) => ({ profile: each, history: [7] })),
      ).tokens,
    );
    const differs = [...own].map((token, i) => token !== twin[i]);
    expect(differs.slice(0, 3)).toEqual(profile.map((value) => value !== UNSTATED));
    expect(differs.slice(3)).toEqual([false, false, false]);
    expect([1, 2]).toContain(profile.filter((value) => value !== UNSTATED).length);
  }
});

test('the worked losses and caps hold', async () => {
  const inputs = { states: float32([1, 0, 0, 1], [2, 2]), allowed: float32([1, 1, 1, 1], [2, 2]) };
  const { contrast, align } = await computed({}, inputs, ({ states, allowed }) =>
    counterfactualLosses(states, states, allowed, 1),
  );
  expect(contrast.data[0]).toEqual(near(0.313262));
  expect(align.data[0]).toEqual(near(0));
  expect(range(9).map((t) => maxStatedAttributes(3, t / 9, 'rising'))).toEqual([1, 1, 1, 2, 2, 2, 3, 3, 3]);
  expect(range(3).map((t) => maxStatedAttributes(3, t / 3, 'falling'))).toEqual([3, 2, 1]);
});

test("each expert's product is the mean of the clients', by how often each had it on", async () => {
  const { model, traffic } = await runOnRankings({ name: 'fair-moe' }, { rounds: 1 });
  const replies = traffic.flatMap(({ up }) => (up?.values?.delta ? up : []));
  const [a, b] = ['A', 'B'].map((matrix) => `model.layers.0.self_attn.v_proj.experts.1.lora_${matrix}.weight`);
  const uses = replies.map(({ values, weight }) => values.usage[b].data[0] * weight);
  const firstColumnOfA = rowViews(model[a]).map((row) => row[0]);
  const productOf = (matrixB) => rowViews(matrixB).map((row) => dot(row, firstColumnOfA));
  // A reply's change is multiplied by its usage.
  const products = replies.map(({ values }) =>
    productOf(values.delta[b]).map((value) => value / values.usage[b].data[0]),
  );
  expect(uses[0]).not.toBe(uses[1]);
  expect(replies.some(({ values }) => a in values.delta)).toBe(false);
  expect(Math.max(...productOf(model[b]))).toBeGreaterThan(1e-4);
  const weightedMean = products[0].map(
    (_, i) => total(products.map((product, c) => uses[c] * product[i])) / total(uses),
  );
  expect(productOf(model[b])).toEqual(near(weightedMean, 6));
});

test('the metrics tell a recommender that goes by one attribute from one that ignores all', async () => {
  const tests = range(80).map((i) => ({
    record: { attributes: { a: 'xy'[i % 2], b: 'x', c: 'x' } },
    history: [],
    clicked: [0],
  }));
  const metricsFor = async (preferredGenre) => {
    const recommend = async (prompts) =>
      prompts.map(({ profile }) => ({
        state: [preferredGenre(profile)],
        scores: range(30).map((item) => Number(Math.floor(item / 10) === preferredGenre(profile))),
      }));
    const { byName } = await evaluateFairness(template, recommend, tests, 30);
    return computeFairnessMetrics(
      template,
      Object.fromEntries([...byName].map(([name, { sum, count }]) => [name, sum / count])),
    );
  };
  expect(await metricsFor(() => 0)).toMatchObject({
    overlap: 1,
    snsr: 0,
    hr10: 1,
    probeAuc: near(0.5),
    coverage: near(1 / 3),
  });
  const biased = await metricsFor(([a]) => Number(a === 1));
  expect(biased).toMatchObject({
    overlap: 0,
    'overlap.b': 1,
    'snsr.a': 1,
    'snsv.a': 0.5,
    hr10: 0.5,
    worstHr10: 0,
    probeAuc: near(2 / 3),
  });
});

test('a value that the run does not know is refused', async () => {
  const { rank } = await rankerOf('fair-moe');
  await expect(rank([{ history: [], attributes: { age: 'yuong' } }])).rejects.toThrow(
    /line 1: "yuong" is no age.*"young"/,
  );
});
