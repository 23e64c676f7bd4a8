import { expect, test } from 'vitest';
import { ATTRIBUTE_CLASSES, classifyValue } from '../../applications/anonymizer/attribute-classes.js';
import { createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import { createWordScorer, selectEvidence, sumWordsByClass } from '../../applications/anonymizer/evidence-chains.js';
import { createRankingDataset, toRankingExamples } from '../../datasets/ranking/dataset.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { engineOf } from '../support/engines.js';
import { near, rankerOf, recordsOf } from '../support/rankings.js';

test("a saved model's rows keep their meaning", () => {
  const values = { age: '45', occupation: 'retired nurse', location: 'Graz, Austria', income: 'unknown' };
  expect(ATTRIBUTE_CLASSES).toHaveLength(50);
  expect(Object.entries(values).map(([attribute, value]) => classifyValue(attribute, value))).toEqual([2, 12, 32, 49]);
});

test('with one-hot vectors, the evidence of a word is what a table of counts gives', async () => {
  const words = ['apple', 'brick', 'cloud'];
  const posts = recordsOf([
    { author: 'a', post: 'apple brick', profile: { sex: 'female' } },
    { author: 'a', post: 'apple and apple' },
    { author: 'b', post: 'brick cloud', profile: { sex: 'male' } },
    { author: 'c', post: 'cloud' },
  ]);
  const embed = async (word) => words.map((each) => Number(each === word));
  const score = createWordScorer(await sumWordsByClass(posts, embed, 3));
  // The mean word is (1/4, 1/2, 1/4), and the women's is (1/2, 1/2, 0), with a prior of 1/2.
  const female = classifyValue('sex', 'female');
  const scores = await Promise.all(words.map(async (word) => score(await embed(word))[female]));
  expect(scores).toEqual(near([1 / 8, 0, -1 / 8]));
  expect(score(await embed('apple'))[classifyValue('age', '20')]).toBeCloseTo(0);
});

test('a chain takes the most evidence for its cost first, and ends at the prior or when its words are spent', () => {
  const words = [
    { word: 'often', count: 4, scores: [4, -4] },
    { word: 'once', count: 1, scores: [3, -3] },
    { word: 'against', count: 1, scores: [-1, 1] },
    { word: 'slight', count: 2, scores: [1, -1] },
  ];
  const chain = (maxWords) => selectEvidence(words, maxWords).map(({ word }) => word);
  expect(chain(100)).toEqual(['once', 'often']);
  expect(chain(3)).toEqual(['once', 'slight']);
  expect(chain(0)).toEqual([]);
});

test("hints that no one post gives away are found across an author's posts, within the budgets", async () => {
  const { model, weights, settings, within } = await rankerOf(
    'intent-anony',
    { evidence: 0.05, threshold: 0.99, scenes: { open: { expression: { occupation: 'L3' } } } },
    { encoder: { name: 'hashed', width: 256 } },
  );
  const letters = [...'bcdfghjklm'];
  const filler = letters.flatMap((a) => letters.slice(0, 6).map((b) => `${a}o${b}ly`));
  const hints = { nurse: ['ward', 'triage', 'gauze'], chef: ['whisk', 'broth', 'saute'] };
  const write = (job) => range(3).map((i) => [...filler.slice(20 * i, 20 * i + 20), hints[job][i]].join(' '));
  const records = ['nurse', 'chef'].flatMap((job) =>
    write(job).map((post) => ({ author: job, post, profile: { occupation: job } })),
  );
  const data = toRankingExamples(createRankingDataset('the records', recordsOf(records)), false);
  const fitOptions = { weights, settings: { ...settings, steps: 1 }, random: new SeededRandom(1) };
  const trained = { model, weights: (await within((compute) => model.fit(compute, data, fitOptions))).weights };
  async function listRemoved(options) {
    const anonymize = createAnonymizer(
      { engine: () => engineOf('cpu'), trained },
      { intents: { expression: 1 }, ...options },
    );
    return (await anonymize(write('nurse'))).flatMap(({ edits }) => edits.map(({ original }) => original));
  }
  expect(await listRemoved({ sameAuthor: true })).toEqual(hints.nurse);
  expect(await listRemoved({})).toEqual([]);
  expect(await listRemoved({ sameAuthor: true, scene: 'open' })).toEqual([]);
});
