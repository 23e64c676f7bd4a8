// covey simulate --plugin examples/own-ranker.ts --out run \
//   --set method=fedavg --set model=next-item --set 'data={ generate: tastes }'
// covey predict run --plugin examples/own-ranker.ts --query '{ history: [music-1] }'
import { type Compute, crossEntropy, type Tensor } from 'covey-fl/kernels';
import { int32, type Tensors, z } from 'covey-fl/methods';
import {
  buildBatches,
  collectParameterSpecs,
  defineRanker,
  embedding,
  filterByKind,
  Learner,
  mapRows,
  ndcgAt,
  type Pass,
  RankingMetricAccumulator,
  type RankingRecord,
  topKIndices,
} from 'covey-fl/models';

/** Recommends the next item from the last one: a score is the dot product of the two items' embeddings. */
export default defineRanker({
  name: 'next-item',
  options: z.strictObject({ name: z.literal('next-item'), width: z.int().min(1).default(16) }),
  reads: ['impression'],
  needs: ['catalogue'],
  training: { batchSize: 64, optimizer: { name: 'adam', lr: 0.03 } },

  build({ width }, { catalogue: { items } }) {
    const rowById = new Map(items.map(({ id }, row) => [id, row]));
    const toRows = (ids: readonly string[]) => ids.flatMap((id) => rowById.get(id) ?? []);
    // `last` has an extra row, for a user with no history.
    const noHistory = items.length;
    const tensors = collectParameterSpecs({
      last: embedding(items.length + 1, width, { deviation: 0.1 }),
      next: embedding(items.length, width, { deviation: 0.1 }),
    });
    const computeLogits = (last: Tensor, pass: Pass) =>
      pass.get('last.weight').gather(last).matmul(pass.get('next.weight'), { transposeB: true });

    const parseImpressions = (records: readonly RankingRecord[]) =>
      filterByKind('impression', records).map(({ history, clicked }) => ({
        last: toRows(history).at(-1) ?? noHistory,
        clicked: toRows(clicked),
      }));

    /** For each impression, the score of every item. */
    async function scoreItems(compute: Compute, weights: Tensors, impressions: readonly { last: number }[]) {
      if (impressions.length === 0) return [];
      const columns = { last: int32(impressions.map(({ last }) => last)) };
      const { logits } = await mapRows(compute, weights, columns, ({ last }, pass) => ({
        logits: computeLogits(last, pass),
      }));
      return impressions.map((_, i) => logits.data.subarray(i * items.length, (i + 1) * items.length));
    }

    return {
      tensors,
      tallies: ['ndcg10'],
      // Unknown items are ignored, so every impression is usable.
      check() {},

      async fit(compute, data, options) {
        const pairs = parseImpressions(data.train).flatMap(({ last, clicked }) =>
          clicked.map((next) => ({ last, next })),
        );
        const learner = await Learner.load(compute, tensors, options);
        return learner.train({
          batches: buildBatches(pairs, options, (batch) => ({
            last: int32(batch.map(({ last }) => last)),
            next: int32(batch.map(({ next }) => next)),
          })),
          loss: ({ last, next }, pass) => crossEntropy(computeLogits(last, pass), next).mean(),
        });
      },

      async assess(compute, weights, data) {
        const impressions = parseImpressions(data.test);
        const metrics = new RankingMetricAccumulator();
        for (const [i, scores] of (await scoreItems(compute, weights, impressions)).entries()) {
          const gains = new Map(impressions[i].clicked.map((item) => [item, 1]));
          metrics.add({ ndcg10: ndcgAt(10, topKIndices(scores, 10), gains) });
        }
        return metrics;
      },

      async rank(compute, weights, { queries, top }) {
        const allScores = await scoreItems(compute, weights, parseImpressions(queries));
        return allScores.map((scores) =>
          topKIndices(scores, top).map((row) => ({ id: items[row].id, score: scores[row] })),
        );
      },
    };
  },
});
