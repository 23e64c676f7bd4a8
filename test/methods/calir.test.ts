import { expect, test, vi } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { buildCategoryTable } from '../../models/ranking/calir/build-ids.js';
import { CategoryTree } from '../../models/ranking/calir/category-tree.js';
import { categoryLoss, prototypeContrastiveLoss } from '../../models/ranking/calir/network.js';
import { DecoderState } from '../../models/ranking/generative/decoder-state.js';
import { createRandomIdTable, SemanticIdTable } from '../../models/ranking/generative/id-table.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { computed, items, near, rankerOf } from '../support/rankings.js';
import { randomTensor } from '../support/tensors.js';

test('a category under another parent gets no probability and no gradient', async () => {
  const given = { category: int32([0]), siblings: float32([1, 1, 0], [1, 3]) };
  const { loss, gradient } = await computed(
    { logits: float32([1, 2, 9], [1, 3]) },
    given,
    ({ category, siblings }, trace) => {
      const loss = categoryLoss(trace.variable('logits'), category, siblings).sum();
      return { loss, ...gradients(loss, { gradient: trace.variable('logits') }) };
    },
  );
  expect(loss.data[0]).toEqual(near(Math.log(1 + Math.E)));
  expect(gradient.data[2]).toEqual(near(0, 12));
});

test("with one positive the pull is InfoNCE over the batch's categories, each of which counts once", async () => {
  const vectors = randomTensor([3, 4], 'z');
  const prototypes = randomTensor([4, 4], 'w');
  const positive = float32([1, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0], [3, 4]);
  const { loss } = await computed({}, { vectors, prototypes, positive }, (given) => ({
    loss: prototypeContrastiveLoss(given.vectors, given.prototypes, given.positive),
  }));
  const [z] = rowViews(vectors);
  const exponentials = rowViews(prototypes)
    .slice(0, 2)
    .map((w) => Math.exp((10 * dot(z, w)) / Math.sqrt(dot(z, z) * dot(w, w))));
  expect(loss.data[0]).toBeCloseTo(-Math.log(exponentials[0] / total(exponentials)), 4);
});

test.each([1, 100])('with %d beams a query takes one latent step for each level', async (beams) => {
  const { rank } = await rankerOf('calir', { beams, branches: [2, 2, 2] });
  const steps = vi.spyOn(DecoderState.prototype, 'append');
  await rank([{ question: 'word1' }]);
  expect(steps.mock.calls.map(([{ shape }]) => shape[1])).toEqual([1, 1, 1]);
  steps.mockRestore();
});

test('a category is its whole path, a short path ends in a child of its own, and paths are as likely as their steps', () => {
  const listed = [['a', 'x'], ['b', 'x'], ['a'], ['a', 'x', 'deeper']].map((categories) => ({ categories }));
  const categories = buildCategoryTable(listed, undefined, { branches: [2, 2] });
  expect([...categories.data]).toEqual([0, 0, 1, 1, 0, 2, 0, 0]);
  const tree = new CategoryTree(
    categories,
    SemanticIdTable.from(createRandomIdTable(4, { levels: 2, codes: 3 }, new SeededRandom(1))),
  );
  // a has 0.6, which its children share as 0.7 and 0.3. The logit of b's only child cannot matter.
  expect(tree.topLeaves([[0.6, 0.4].map(Math.log), [Math.log(0.7), -50, Math.log(0.3)]], 3)).toEqual([0, 1, 2]);
});

test('with no categories, k-means makes a tree', () => {
  const points = float32(
    range(8).map((i) => 100 * (i >> 2) + 10 * ((i >> 1) & 1) + (i & 1)),
    [8, 1],
  );
  const paths = rowViews(
    buildCategoryTable(
      range(8).map(() => ({})),
      points,
      { branches: [2, 2] },
      new SeededRandom(1),
    ),
  );
  expect(paths.map(String)).toEqual(['0,0', '0,0', '0,1', '0,1', '1,2', '1,2', '1,3', '1,3']);
});

test('a search keeps to its categories, or to its candidates, and explains what it cannot take', async () => {
  const { rank } = await rankerOf('calir', { categories: 1 });
  const [within, named, empty] = await rank([
    { question: 'word1' },
    { question: 'x', candidates: ['item1', 'item2'] },
    { question: '' },
  ]);
  const { category } = items.find(({ id }) => id === within[0].id);
  expect(within.map(({ id }) => id).sort()).toEqual(
    items
      .filter((item) => item.category === category)
      .map(({ id }) => id)
      .sort(),
  );
  expect(named.map(({ id }) => id).sort()).toEqual(['item1', 'item2']);
  expect(empty.length).toBeGreaterThan(0);
  expect((await (await rankerOf('calir', { reasoning: false })).rank([{ question: 'word1' }]))[0]).toHaveLength(14);
  await expect(rank([{ question: 'x', candidates: ['nothing'] }])).rejects.toThrow(
    'line 1: the catalogue has no "nothing".',
  );
  await expect(rank([{ paper: 'item1' }])).rejects.toThrow('needs a "question"');
});
