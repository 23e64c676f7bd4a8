import { expect, test } from 'vitest';
import { splitSentences } from '../../datasets/ranking/sentences.js';
import { Pass } from '../../models/nn/layer.js';
import { anchorLoss, UnifarNetwork } from '../../models/ranking/unifar/network.js';
import { encodePassage, joinPaperText, labelFacets, splitPassage } from '../../models/ranking/unifar/passages.js';
import { range, total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { computed, near, papers, rankerOf } from '../support/rankings.js';
import { randomTensor } from '../support/tensors.js';

const corpus = papers('a').filter(({ text }) => text);
const question = 'what keeps secret1';

async function encodeFacets({ options, supplies }, weights, sources) {
  const network = new UnifarNetwork(options, supplies.text.width);
  const passages = await Promise.all(sources.map((source) => encodePassage(supplies.text, { title: '', ...source })));
  const body = (batch, trace) => network.encodeFacets(batch, new Pass(trace));
  return computed(weights, network.pack(passages), body, { types: network.inputs.texts });
}

test('untrained, every score is the frozen cosine', async () => {
  const { rank, supplies } = await rankerOf('unifar');
  const [asked, ...vectors] = rowViews(await supplies.text.pooled([question, ...corpus.map(joinPaperText)]));
  const lists = await rank([{ question }, { paper: corpus[0].id, facet: 'result' }, { paper: corpus[0].id }], corpus);
  expect(lists.map(({ length }) => length)).toEqual([8, 7, 7]);
  for (const [i, list] of lists.entries())
    for (const { id, score } of list)
      expect(score).toBeCloseTo(dot(i ? vectors[0] : asked, vectors[corpus.findIndex((paper) => paper.id === id)]), 6);
});

test('attention lies on tokens for one sentence and on sentences for more, and never on padding', async () => {
  const ranker = await rankerOf('unifar');
  const { vectors, logAttention } = await encodeFacets(ranker, ranker.weights, [
    { text: 'one two three four five' },
    { text: 'One two. Three four.' },
  ]);
  const probabilities = rowViews({ ...logAttention, shape: [6, 5] }).map((row) => [...row].map(Math.exp));
  expect(vectors.shape).toEqual([2, 3, 12]);
  expect(probabilities.map(total)).toEqual(near(Array(6).fill(1)));
  expect(probabilities.map((row) => row.filter(Boolean).length)).toEqual([5, 5, 5, 2, 2, 2]);
});

test("the anchors' loss is 0 where attention equals the labels, and skips a facet that has none", async () => {
  const labels = float32([0.5, 0.5, 0, 0, 0, 0, 0, 0, 1], [1, 3, 3]);
  const lossAt = async (probabilities) => {
    const inputs = {
      labels,
      attention: float32(
        probabilities.map((probability) => (probability ? Math.log(probability) : -1e9)),
        [1, 3, 3],
      ),
    };
    return (await computed({}, inputs, (given) => ({ loss: anchorLoss(given.labels, given.attention) }))).loss.data[0];
  };
  expect(await lossAt([0.5, 0.5, 0, 1, 0, 0, 0, 0, 1])).toBeCloseTo(0, 6);
  expect(await lossAt(Array(9).fill(1 / 3))).toBeCloseTo((Math.log(1.5) + Math.log(3)) / 2, 5);
});

test("the index's one product is the routed sum over facets, or a paper's chosen facet", async () => {
  const ranker = await rankerOf('unifar');
  const weights = mapValues(ranker.weights, ({ shape }, name) => randomTensor(shape, name));
  const { vectors, routing } = await encodeFacets(ranker, weights, [{ text: question }, corpus[0], corpus[1]]);
  const facets = rowViews({ ...vectors, shape: [9, 12] });
  const odds = [...rowViews(routing)[0]].map(Math.exp);
  const lists = await ranker.rank([{ question }, { paper: corpus[0].id, facet: 'method' }], corpus, weights);
  const [byQuestion, byPaper] = lists.map((list) => list.find(({ id }) => id === corpus[1].id).score);
  const routedSum = total(range(3).map((f) => (odds[f] / total(odds)) * dot(facets[f], facets[6 + f])));
  expect(byQuestion).toEqual(near(routedSum));
  expect(byPaper).toEqual(near(dot(facets[4], facets[7])));
});

test('sentences are labelled as supplied, by heading, or by place', () => {
  const sentences = splitSentences(
    'BACKGROUND E. coli grows, e.g. Fig. 2 at 3.5 mM. It is old. METHODS We look. RESULTS 40 grew! OK了。次',
  );
  expect(sentences).toHaveLength(6);
  expect(labelFacets(sentences)).toEqual({ hasExplicitLabels: true, labels: [0, 0, 1, 2, 2, 2] });
  expect(labelFacets(['a', 'b'], [null, 'result']).labels).toEqual([-1, 2]);
  expect(labelFacets(Array(10).fill('a'))).toEqual({
    hasExplicitLabels: false,
    labels: [0, 0, 0, 1, 1, 1, 2, 2, 2, 2],
  });
});

test('a paper falls into odd and even sentences, and its title has no label', async () => {
  const halves = splitPassage(await encodePassage((await rankerOf('unifar')).supplies.text, corpus[0]));
  expect(halves).toHaveLength(2);
  expect(halves[0].labels).toEqual([-1, 1]);
  expect(halves[1].labels).toEqual([0, 2]);
  for (const { whole } of halves) expect(dot(whole, whole)).toEqual(near(1));
});

test('a search keeps to its collection, may be empty, and needs its papers', async () => {
  const { rank } = await rankerOf('unifar');
  const mixed = corpus.map((paper, i) => ({ ...paper, collection: i < 3 ? 'few' : 'more' }));
  const queries = [{ question: '' }, { question, collection: 'few' }, { paper: corpus[7].id }];
  const [everywhere, inFew, byPaper] = await rank(queries, mixed);
  expect(everywhere).toHaveLength(8);
  expect(inFew).toHaveLength(3);
  expect(byPaper).toHaveLength(4);
  await expect(rank([{ paper: 'gone' }], corpus)).rejects.toThrow('line 1: there is no paper "gone"');
  await expect(rank([{ question }])).rejects.toThrow('no papers to search');
});
