import { describe, expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { concat } from '../../kernels/graph/functions.js';
import { treeAttention } from '../../models/language/attention.js';
import { Pass } from '../../models/nn/layer.js';
import { BEGIN_TOKEN, THINK_END_TOKEN, THINK_START_TOKEN } from '../../models/ranking/generative/id-decoder.js';
import { SemanticIdTable } from '../../models/ranking/generative/id-table.js';
import { GenerativeRecommender } from '../../models/ranking/generative/recommender.js';
import { activeStepMask, depthLoss, LatentReasoner, symmetricKl } from '../../models/ranking/lasar/reasoner.js';
import { rankRewards } from '../../models/ranking/lasar/stage-trainer.js';
import { range } from '../../shared/math.js';
import { dot } from '../../shared/tensor/rows.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { scale } from '../../shared/tensor/weights.js';
import { computed, impressions, items, near, rankerOf } from '../support/rankings.js';
import { randomTensor } from '../support/tensors.js';

describe('the latent loop', async () => {
  const { options, supplies, weights: drawn } = await rankerOf('lasar', { maxDepth: 8, layers: 2 });
  const weights = scale(drawn, 2);
  const table = SemanticIdTable.from(supplies.base.ids);
  const recommender = new GenerativeRecommender(options, supplies.catalogue, options, 10);
  const { idDecoder } = recommender;
  const reasoner = new LatentReasoner(options, recommender);
  const outcome = (last, trace) => {
    const logits = idDecoder.logits(last, 0, new Pass(trace));
    return {
      logits,
      ...gradients(logits.square().sum(), { gradient: trace.variable('transformer.h.0.attn.c_attn.weight') }),
    };
  };
  const cached = (histories, depths) =>
    computed(
      weights,
      { ...recommender.buildPrompts(histories, table, THINK_START_TOKEN), active: activeStepMask(depths) },
      (batch, trace) =>
        outcome(
          reasoner.think(recommender.encodePrompts(batch, new Pass(trace)), batch.active, new Pass(trace)).context.last,
          trace,
        ),
    );
  /** One example with no padding and no cache: every step reads the whole text again. */
  const recomputed = (history, depth) =>
    computed(
      weights,
      {
        tokens: int32([
          BEGIN_TOKEN,
          ...history.flatMap((item) => idDecoder.tokenize(table.ids[item])),
          THINK_START_TOKEN,
        ]),
        close: int32([THINK_END_TOKEN]),
      },
      ({ tokens, close }, trace) => {
        const pass = new Pass(trace);
        const lastOf = (text) => {
          const [length] = text.shape;
          const ends = trace.constant(length, 'int32').broadcastTo([1, length]);
          return idDecoder.decoder
            .states(text, trace.iota(length).reshape([1, length]), treeAttention(ends), pass)
            .slice(0, length - 1, length);
        };
        const thought = range(depth).reduce((text) => concat([text, lastOf(text)], 0), idDecoder.embed(tokens, pass));
        return outcome(lastOf(concat([thought, idDecoder.embed(close, pass)], 0)), trace);
      },
    );

  test('gives a batch of depths 1, 3 and 8 the logits and gradients of each example, recomputed on its own', async () => {
    const histories = [[1, 2], [], [7]];
    const depths = [1, 3, 8];
    const together = await cached(histories, depths);
    const alone = await Promise.all(histories.map((each, i) => recomputed(each, depths[i])));
    expect([...together.logits.data]).toEqual(
      near(
        alone.flatMap(({ logits }) => [...logits.data]),
        4,
      ),
    );
    expect([...together.gradient.data]).toEqual(
      near(
        [...alone[0].gradient.data].map((value, i) => value + alone[1].gradient.data[i] + alone[2].gradient.data[i]),
        4,
      ),
    );
    expect(Math.max(...together.gradient.data)).toBeGreaterThan(0.01);
  });
});

test('the gap to an anchor is symmetric, 0 between equals and blind to a constant, and the anchor gets no gradient', async () => {
  const found = await computed({ x: randomTensor([6], 'x'), y: randomTensor([6], 'y') }, {}, (_, trace) => {
    const [x, y] = ['x', 'y'].map((name) => trace.variable(name));
    return {
      forward: symmetricKl(x, y),
      reversed: symmetricKl(y, x),
      same: symmetricKl(x, x),
      shifted: symmetricKl(x.add(3), y),
      ...gradients(symmetricKl(x, y), { x, y }),
    };
  });
  const [divergence] = found.forward.data;
  expect(found.reversed.data[0]).toEqual(near(divergence));
  expect(found.same.data[0]).toEqual(near(0));
  expect(found.shifted.data[0]).toEqual(near(divergence));
  expect(divergence).toBeGreaterThan(0.01);
  expect(found.x.data.some(Boolean)).toBe(true);
  expect(found.y.data.some(Boolean)).toBe(false);
});

test('a wrong candidate loses by its rank, and nothing is earned without the target', () => {
  expect(rankRewards(1, 4)).toEqual(near([-0.3904, 1, -0.1952, -0.1681], 4));
  expect(rankRewards(-1, 2)).toEqual([0, 0]);
});

test('where the reward is the baseline, the expected gradient lowers the mean depth', async () => {
  const logits = randomTensor([1, 8], 'logits');
  const depths = range(8).map((i) => i + 1);
  const { expected, ofMean } = await computed({ logits }, { depths: int32(depths) }, (batch, trace) => {
    const x = trace.variable('logits');
    const steps = batch.depths.cast('float32');
    const losses = depthLoss(x.broadcastTo([8, 8]), batch.depths, steps.mul(-0.002), 0);
    return {
      ...gradients(losses.mul(x.softmax().stopGradient()).sum(), { expected: x }),
      ...gradients(x.softmax().mul(steps).sum(), { ofMean: x }),
    };
  });
  expect([...expected.data]).toEqual(
    near(
      [...ofMean.data].map((value) => 0.002 * value),
      7,
    ),
  );
  expect(dot(expected.data, ofMean.data)).toBeGreaterThan(0);
});

test('serving needs no rationale: it is the same with no categories to make one from', async () => {
  const catalogue = { items: items.map(({ id, title }) => ({ id, title })), relations: [], attributes: {} };
  const own = await rankerOf('lasar');
  const bare = await rankerOf('lasar', {}, { catalogue });
  const queries = impressions('a');
  const reasoning = { ...own.weights, stage: int32([2]) };
  const lists = await own.rank(queries, [], reasoning);
  expect(await bare.rank(queries, [], reasoning)).toEqual(lists);
  expect(await own.rank(queries)).not.toEqual(lists);
});

test.each([{}, { reasoning: 'written' }, { reasoning: 'none', ids: 'atomic' }])(
  'with %j it lists every unseen item or candidate once',
  async (options) => {
    const { rank } = await rankerOf('lasar', options);
    const [afterItem3, noHistory, twoCandidates, noCandidates] = await rank([
      { history: ['item3', 'nothing'] },
      { history: [] },
      { history: ['item1'], candidates: ['item1', 'item5'] },
      { history: [], candidates: [] },
    ]);
    const all = items.map(({ id }) => id);
    const sortedIds = (list) => list.map(({ id }) => id).sort();
    expect(sortedIds(afterItem3)).toEqual(all.toSpliced(3, 1).sort());
    expect(sortedIds(noHistory)).toEqual(all.toSorted());
    expect(sortedIds(twoCandidates)).toEqual(['item1', 'item5']);
    expect(noCandidates).toEqual([]);
  },
);

test("a user's clicks in a row are learnt as runs that cover them all", async () => {
  const { options, supplies } = await rankerOf('lasar');
  const clicks = range(5).map((i) => ({
    kind: 'impression',
    user: 'u',
    history: range(i).map((k) => `item${k}`),
    clicked: [`item${i}`],
    skipped: [],
  }));
  const runs = new GenerativeRecommender(options, supplies.catalogue, options).buildItemSequences(
    { size: 5, train: clicks, test: [] },
    SemanticIdTable.from(supplies.base.ids),
  );
  expect(runs).toEqual([
    [0, 1],
    [1, 2, 3],
    [2, 3, 4],
  ]);
});
