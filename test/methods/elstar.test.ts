import fc from 'fast-check';
import { expect, test } from 'vitest';
import { initialWeights, Pass } from '../../models/nn/layer.js';
import { selectInterests } from '../../models/ranking/elstar/interest-selection.js';
import { ElstarNetwork } from '../../models/ranking/elstar/network.js';
import { elstarSchema } from '../../models/ranking/elstar/options.js';
import { UserScorer } from '../../models/ranking/elstar/user-scorer.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { engineOf } from '../support/engines.js';
import { items, near, rankerOf } from '../support/rankings.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const defaults = elstarSchema.parse({ name: 'elstar', width: 32, temperature: 0.1, coverage: 0.8 });
const identity = float32(
  range(32 * 32).map((i) => Number(i % 33 === 0)),
  [32, 32],
);

/** Runs the network on histories from a catalogue of 32 articles. */
async function runNetwork(histories, { weights: given, texts = randomTensor([32, 32], 'texts'), ...options } = {}) {
  const network = new ElstarNetwork({ ...defaults, ...options }, 32, 0);
  const weights = { ...initialWeights(network.tensors, new SeededRandom(1)), ...given };
  return (await engineOf('cpu')).scope(async (compute) => {
    const workspace = await compute.load(weights);
    const scorer = new UserScorer(network, workspace, { texts, categories: int32(Array(32).fill(-1)) });
    const { inputs, interests } = await scorer.buildBatch(
      histories.map((history) => ({ history, candidates: [3, 4, 5] })),
    );
    const step = workspace.step(network.inputs.all, (batch, trace) => {
      const pass = new Pass(trace);
      return {
        ...network.longTerm(batch, pass),
        short: network.shortTerm(batch, pass).vectors,
        scores: network.scores(batch, pass),
      };
    });
    return { interests, ...(await step(inputs)) };
  });
}

test('clicks that are spread over 1, 2 and 4 orthonormal prototypes give as many interests', async () => {
  const histories = [1, 2, 4].map((count) => range(8).map((i) => i % count));
  const weights = { 'article.weight': identity, 'pool.weight': identity };
  expect((await runNetwork(histories, { weights, texts: identity })).interests).toEqual([1, 2, 4]);
});

test('a reader has 1 to 8 interests, whose weights add up to 1', async () => {
  const random = new SeededRandom(2);
  const { interests, weights } = await runNetwork(range(20).map((i) => random.sample(range(32), 1 + i)));
  expect(Math.min(...interests)).toBeGreaterThanOrEqual(1);
  expect(Math.max(...interests)).toBe(8);
  expect(rowViews(weights).map((row) => total([...row]))).toEqual(near(Array(20).fill(1)));
});

test('more coverage never shrinks the selection, and every prototype is in one group', () => {
  const fraction = fc.double({ min: 0.01, max: 1, noNaN: true });
  fc.assert(
    fc.property(fc.nat(), fraction, fraction, (seed, a, b) => {
      const mass = new SeededRandom(seed).dirichlet(0.3, 12);
      const pool = rowViews(randomTensor([12, 4], seed));
      const similarity = pool.flatMap((p) => pool.map((q) => dot(p, q) / Math.sqrt(dot(p, p) * dot(q, q))));
      const [low, high] = [Math.min(a, b), Math.max(a, b)].map((coverage) =>
        selectInterests(mass, similarity, { ...defaults, coverage }),
      );
      expect(high.map(([k]) => k).slice(0, low.length)).toEqual(low.map(([k]) => k));
      expect(high.flat().sort((x, y) => x - y)).toEqual(range(12));
    }),
    { seed: 1, numRuns: 50 },
  );
});

test("a selected prototype's duplicate joins it, unless selection goes by mass alone", () => {
  const mass = [0.5, 0.49, 0.01];
  const similarity = [1, 1, 0, 1, 1, 0, 0, 0, 1];
  const firstTwo = (diverse) => selectInterests(mass, similarity, { ...defaults, interests: 2, diverse });
  expect(firstTwo(true)).toEqual([[0, 1], [2]]);
  expect(firstTwo(false)).toEqual([[0, 2], [1]]);
});

test('long-term interests ignore order, the short-term one ignores old clicks, and padding changes no score', async () => {
  const history = range(14);
  const [own, shuffled, edited] = await Promise.all(
    [history, history.toReversed(), history.with(3, 30)].map((each) => runNetwork([each])),
  );
  expectClose({ vectors: shuffled.vectors }, { vectors: own.vectors }, 1e-5);
  expectClose({ short: edited.short }, { short: own.short }, 1e-6);
  expect(shuffled.short.data[0]).not.toBeCloseTo(own.short.data[0], 3);
  const [tight, loose] = await Promise.all(
    [3, 9].map((length) => runNetwork([[1, 2, 3]], { longTerm: length, shortTerm: length })),
  );
  expectClose({ scores: loose.scores }, { scores: tight.scores }, 1e-5);
});

test('a reader with no history gets the mean of the pool', async () => {
  const weights = { 'article.weight': identity, 'pool.weight': identity };
  const { scores, interests } = await runNetwork([[]], { weights, texts: identity });
  expect(interests).toEqual([1]);
  expect([...scores.data]).toEqual(near(Array(3).fill(10 / Math.sqrt(32))));
});

test('a list leaves out what was read, passes over unknown history, and takes new articles', async () => {
  const { rank } = await rankerOf('elstar');
  const fresh = { ...items[5], id: 'fresh' };
  const [plain, odd, few] = await rank([
    { history: ['item1'] },
    { history: ['gone', 'item1'] },
    { history: ['item1'], candidates: ['item5', fresh] },
  ]);
  expect(plain.length).toBe(13);
  expect(plain.some(({ id }) => id === 'item1')).toBe(false);
  expect(odd).toEqual(plain);
  const { score } = plain.find(({ id }) => id === 'item5');
  expect(few).toEqual(expect.arrayContaining(['item5', 'fresh'].map((id) => ({ id, score: near(score, 4) }))));
  await expect(rank([{ history: [], candidates: ['gone'] }])).rejects.toThrow('line 1: the catalogue has no "gone"');
});
