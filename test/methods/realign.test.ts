import { describe, expect, test } from 'vitest';
import { requirementSchema } from '../../datasets/ranking/records.js';
import {
  listUtility,
  plackettLuceLogProbs,
  sampleList,
} from '../../models/ranking/realign/list-sampling-and-reward.js';
import { listLogProbs } from '../../models/ranking/realign/network.js';
import { createRequirementParser, extractBrands } from '../../models/ranking/realign/requirement-parser.js';
import { computeConstraintState, verifyRequirement } from '../../models/ranking/realign/verifier.js';
import { standardizeWithinGroup } from '../../models/training/policy-gradient.js';
import { mean, range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { float32Rows, int32Rows, rowViews } from '../../shared/tensor/rows.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { computed, near, rankerOf, recordsOf } from '../support/rankings.js';

const parse = createRequirementParser(['Acme', 'North Face', 'Red', 'A+B']);

test.each([
  [
    'red wool scarf without fringe under $30',
    ['budget atMost 30', 'exclusion is fringe', 'color is red', 'material is wool'],
  ],
  [
    'North Face jacket over 1,200 dollars, ideally gray',
    ['budget atLeast 1200', 'color is grey soft', 'brand is north face'],
  ],
  [
    'gluten-free flour at least 2.5 lbs with free shipping',
    ['delivery is free shipping', 'quantity atLeast 2.5', 'exclusion is gluten'],
  ],
  ['1/2" pipe no leather', ['quantity is 0.5', 'exclusion is leather']],
  ['bored reddish ナイキ', []],
  ['', []],
])('"%s" is parsed', (query, expected) => {
  expect(
    parse(query).map(({ type, operator, value, strength }) =>
      `${type} ${operator} ${value} ${strength}`.replace(' hard', ''),
    ),
  ).toEqual(expected);
});

test.each([
  ['under $30', { price: 25 }, 'satisfied', '25'],
  ['under $30', { price: 35 }, 'violated', '35'],
  ['under $30', { price: null }, 'unsupported'],
  ['without fringe', { title: '🧣 Scarf, no fringe' }, 'satisfied', 'no fringe'],
  ['without fringe', { title: 'Scarf', description: 'Comes with Fringes.' }, 'violated', 'Fringes'],
  ['without fringe', { title: 'Infringed' }, 'unsupported'],
  ['no wires', { title: 'Wireless mouse' }, 'satisfied', 'Wireless'],
  ['red', { color: 'Blue', title: 'Red scarf' }, 'violated', 'Blue'],
  ['red', { color: 'Sunset', title: 'Blue and red scarf' }, 'satisfied', 'red'],
  ['12 inch', { title: '5 oz, 30.5cm' }, 'satisfied', '30.5cm'],
  ['12 inch', { title: '2.12 inches' }, 'violated', '2.12 inches'],
  ['12 inch', { title: '12 oz' }, 'unsupported'],
  ['acme', { brand: 'Other', title: 'Fits Acme' }, 'violated', 'Other'],
  ['acme', { title: 'By ACME' }, 'satisfied', 'ACME'],
])('for "%s", %j is %s, and its span slices back', (query, product, mark, words = undefined) => {
  const { field, start, end, ...found } = verifyRequirement(parse(query)[0], product);
  expect(found.mark).toEqual(mark);
  expect(field && String(product[field]).slice(start, end)).toEqual(words);
});

test('a brand counts only if most of the products that show its name are its own', () => {
  const products = [
    { brand: 'Ring', title: 'Ring video doorbell' },
    { brand: 'Goldsmith', title: 'Gold ring' },
    { brand: 'Goldsmith', title: 'Silver ring, with a ring box' },
    { brand: 'North Face', title: 'Jacket' },
    { brand: 'The North Face', title: 'North Face tent' },
    { brand: 'Patches', title: 'Patch for a North Face jacket' },
    { title: 'Goldsmith tools' },
    { brand: '', title: 'Goldsmith hammer' },
  ];
  expect(extractBrands(products)).toEqual(['goldsmith', 'north face', 'the north face', 'patches']);
});

describe('lists', () => {
  const scores = [0.3, -1, 2, 0.5];
  const lists = range(4).flatMap((a) => range(4).flatMap((b) => (a === b ? [] : [[a, b]])));
  const probabilities = lists.map((list) => Math.exp(total(plackettLuceLogProbs(scores, list))));

  test('of 2 among 4 have probabilities that add up to 1, on the host and in a step that pads the pool', async () => {
    const given = {
      scores: float32Rows(lists.map(() => [...scores, 9])),
      present: float32Rows(lists.map(() => [1, 1, 1, 1, 0])),
      lists: int32Rows(lists),
    };
    const { logProbs } = await computed({}, given, (batch) => ({
      logProbs: listLogProbs(batch.scores, batch.present, batch.lists),
    }));
    expect(total(probabilities)).toEqual(near(1));
    expect(rowViews(logProbs).map(([a, b]) => Math.exp(a + b))).toEqual(near(probabilities));
  });

  test('are drawn with those probabilities, and so never with a repeat', () => {
    const random = new SeededRandom(1);
    const drawn = range(20_000).map(() => String(sampleList(scores, random, 2)));
    const frequencies = lists.map((list) => mean(drawn.map((each) => Number(each === String(list)))));
    expect(total(frequencies)).toEqual(near(1));
    expect(frequencies).toEqual(
      probabilities.map((probability) => expect.toSatisfy((frequency) => Math.abs(frequency - probability) < 0.012)),
    );
  });

  test('have the utilities of a worked example', () => {
    const requirements = [requirementSchema.parse({ type: 'color', value: 'red' })];
    const pool = {
      candidates: ['satisfied', 'violated', 'unsupported'].map((mark) =>
        computeConstraintState(requirements, [{ mark }]),
      ),
      gains: new Map(range(3).map((i) => [i, 1])),
    };
    const utilityOf = (list) =>
      listUtility(list, pool, { satisfaction: 0.3, evidence: 0.2, violation: 0.5 }, 2).utility;
    expect(utilityOf([0, 2])).toBeCloseTo(1.3066, 3);
    expect(utilityOf([0, 1])).toBeCloseTo(1.1131, 3);
    expect(utilityOf([1, 0])).toBeCloseTo(0.8869, 3);
    expect(utilityOf([0, 0]), 'a repeat').toBe(-1);
    expect(utilityOf([0]), 'too short').toBe(-1);
    expect(utilityOf([0, 7]), 'outside the pool').toBe(-1);
  });
});

test('only a hard requirement can be violated, and silence on an exclusion earns half', () => {
  const { satisfaction, evidence, violation } = computeConstraintState(parse('no fringe, ideally red'), [
    { mark: 'unsupported' },
    { mark: 'violated' },
  ]);
  expect(satisfaction).toEqual(1 / 3);
  expect(evidence).toBe(0);
  expect(violation).toBe(0);
  expect(computeConstraintState([], []).state.some(Boolean)).toBe(false);
});

test('advantages add up to 0, have a deviation of 1, and are all 0 for equal utilities', () => {
  expect(standardizeWithinGroup([1, 3])).toEqual(near([-1, 1]));
  expect(standardizeWithinGroup([0.1, 0.1, 0.1])).toEqual([0, 0, 0]);
});

test('with the three weights at 0, requirements make no difference to the update', async () => {
  const updated = async (utility, requirements) => {
    const { model, weights, data, settings, within } = await rankerOf('realign', { utility, state: false });
    const train = data.train.map((search) => ({ ...search, requirements }));
    const pinned = Object.fromEntries(Object.entries(weights).map(([name, each]) => [`warm.${name}`, each]));
    const fitOptions = { weights: { ...weights, stage: int32([1]) }, pinned, settings, random: new SeededRandom(1) };
    return (await within((compute) => model.fit(compute, { ...data, train }, fitOptions))).weights['fc3.weight'];
  };
  const none = { satisfaction: 0, evidence: 0, violation: 0 };
  const relevanceOnly = await updated({}, []);
  expect(await updated(none, undefined)).toEqual(relevanceOnly);
  expect(await updated({}, undefined)).not.toEqual(relevanceOnly);
});

test('it reranks candidates with their evidence, fills a pool by BM25, and explains what it cannot take', async () => {
  const { rank } = await rankerOf('realign');
  const products = [
    { product: 'p', title: 'Red hat', price: 40 },
    { product: 'q', title: 'Scarf' },
  ];
  const [named, filled, none] = await rank(
    [
      { question: 'hat', requirements: [{ type: 'budget', value: 30 }], candidates: ['p', 'p'] },
      { question: '' },
      { question: 'hat', candidates: [] },
    ],
    products,
  );
  expect(named).toMatchObject([
    { id: 'p', evidence: [{ type: 'budget', value: 30, mark: 'violated', field: 'price' }] },
  ]);
  expect(filled.length).toBe(2);
  expect(none).toEqual([]);
  await expect(rank([{ question: 'hat', candidates: ['r'] }], products)).rejects.toThrow(
    'line 1: there is no product "r".',
  );
  await expect(rank([{ question: 'hat' }])).rejects.toThrow('Give them as the context');
  expect(() => recordsOf([{ question: 'hat', requirements: [{ type: 'budget', value: 'cheap' }] }])).toThrow(
    'takes a number',
  );
});
