import { describe, expect, test } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { initialWeights, Pass } from '../../models/nn/layer.js';
import { beamSearch } from '../../models/ranking/generative/beam-search.js';
import {
  buildIdTable,
  quantisePoint,
  residualKMeans,
  splitCodebooks,
} from '../../models/ranking/generative/codebooks.js';
import { DecoderState } from '../../models/ranking/generative/decoder-state.js';
import { BEGIN_TOKEN, SemanticIdDecoder } from '../../models/ranking/generative/id-decoder.js';
import {
  assignIds,
  createEmptyIdTable,
  createRandomIdTable,
  SemanticIdTable,
} from '../../models/ranking/generative/id-table.js';
import { residualQuantise } from '../../models/ranking/generative/quantiser.js';
import { SequencePacker } from '../../models/ranking/generative/sequence-packer.js';
import { InferenceStepCache } from '../../models/ranking/inference-step-cache.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { scale } from '../../shared/tensor/weights.js';
import { engineOf } from '../support/engines.js';
import { computed, near } from '../support/rankings.js';
import { randomTensor } from '../support/tensors.js';

const shape = { levels: 3, codes: 4 };

test('a quantiser takes the nearest code of each residual, and passes the gradient straight through', async () => {
  const vectors = randomTensor([6, 5], 'vectors');
  const codebooks = randomTensor([12, 5], 'codes');
  const found = await computed({ vectors, codebooks }, {}, (_, trace) => {
    const x = trace.variable('vectors');
    const { quantised, codes } = residualQuantise(x, trace.variable('codebooks'), shape);
    return { quantised, ...codes, gradient: gradients(quantised.sum(), { x }).x };
  });
  const books = splitCodebooks(codebooks, 4);
  for (const [row, vector] of rowViews(vectors).entries()) {
    let left = [...vector];
    const codes = books.map((book) => {
      const distances = book.map((code) => Math.hypot(...left.map((value, i) => value - code[i])));
      const nearest = distances.indexOf(Math.min(...distances));
      left = left.map((value, i) => value - book[nearest][i]);
      return nearest;
    });
    expect(range(3).map((level) => found[level].data[row])).toEqual(codes);
    expect(quantisePoint(vector, books).nearest.map(([code]) => code)).toEqual(codes);
    expect([...rowViews(found.quantised)[row]].map((value, i) => value + left[i])).toEqual(near([...vector]));
  }
  expect(new Set(found.gradient.data)).toEqual(new Set([1]));
});

describe('the table of IDs', () => {
  test('is unique even for identical features, up to the last ID that there is', () => {
    const points = range(64).map(() => [1, 2]);
    const table = buildIdTable(points, residualKMeans(points, shape, new SeededRandom(1)), shape);
    expect(new Set(rowViews(table).map(String)).size).toBe(64);
    expect(Math.min(...table.data)).toBe(0);
  });

  test('leaves an ID to its nearest item, varies the last level first, and never changes one', () => {
    const nearest = [
      [1, 0],
      [1, 0],
    ];
    const proposals = [0.3, 0.1, 0.2].map((distance, item) => ({ item, nearest, distance }));
    const table = assignIds(createEmptyIdTable(4, 2), proposals, 2);
    expect([...table.data]).toEqual([0, 1, 1, 1, 1, 0, -1, -1]);
    const laterProposals = [0, 3].map((item) => ({ item, nearest, distance: 0 }));
    expect([...assignIds(table, laterProposals, 2).data]).toEqual([0, 1, 1, 1, 1, 0, 0, 0]);
  });
});

describe('constrained beam search', () => {
  const table = SemanticIdTable.from(createRandomIdTable(20, shape, new SeededRandom(2)));
  const idDecoder = new SemanticIdDecoder({ layers: 2, width: 8, heads: 2, dropout: 0 }, shape, 8);
  const weights = scale(initialWeights(idDecoder.decoder.tensors, new SeededRandom(3)), 8);
  const search = async (constraints, width) =>
    (await engineOf('cpu')).scope(async (compute) => {
      const run = new InferenceStepCache().bind(await compute.load(weights));
      const prompts = {
        tokens: int32(
          constraints.map(() => BEGIN_TOKEN),
          [constraints.length, 1],
        ),
        visible: float32(
          constraints.map(() => 1),
          [constraints.length, 1],
        ),
      };
      const context = await run('read', prompts, ({ tokens, visible }, pass) => {
        const decoderState = new DecoderState(idDecoder.decoder, pass);
        const last = decoderState.append(idDecoder.embed(tokens, pass), visible).reshape([tokens.shape[0], -1]);
        return { ...decoderState.cache, last };
      });
      return (await idDecoder.beamSearch(run, context, constraints, width)).map(({ hits }) => hits);
    });

  test('with a beam for every leaf gives each item once, as scoring each on its own does', async () => {
    const sequencePacker = new SequencePacker(idDecoder, 8);
    const { logProbs } = await computed(weights, sequencePacker.pack(table.ids.map((id) => [id])), (batch, trace) => ({
      logProbs: idDecoder.logProbs(
        sequencePacker.encode(batch, new Pass(trace)).gather(batch.predictors),
        batch.ids,
        new Pass(trace),
      ),
    }));
    const expected = rowViews(logProbs)
      .map((row, item) => ({ item, score: total([...row]) }))
      .sort((a, b) => b.score - a.score);
    const [hits] = await search([{ tries: [table.trie] }], 20);
    expect(hits).toMatchObject(expected.map(({ item, score }) => ({ item, score: near(score, 3) })));
  });

  test('in a union of tries finds just their items, and in all of them what the whole trie gives', async () => {
    const tries = range(4).map((part) => table.buildTrie(range(20).filter((item) => item % 4 === part)));
    const [two] = await search([{ tries: tries.slice(0, 2), except: new Set([5]) }], 20);
    expect(new Set(two.map(({ item }) => item))).toEqual(new Set([0, 1, 4, 8, 9, 12, 13, 16, 17]));
    const [all, whole, none] = await search([{ tries }, { tries: [table.trie] }, { tries: [] }], 5);
    expect(all).toEqual(whole);
    expect(all.length).toBe(5);
    expect(none).toEqual([]);
  });

  test('gives a tie to the smaller ID', async () => {
    const [{ hits }] = await beamSearch([{ tries: [table.trie] }], { levels: 3, width: 20 }, async () => () => -1);
    expect(hits.map(({ codes }) => String(codes))).toEqual(table.ids.map(String).sort());
  });
});
