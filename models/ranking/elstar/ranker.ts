import { getItemText, sortedUnique } from '../../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import {
  areaUnderCurve,
  ndcgAt,
  RankingMetricAccumulator,
  reciprocalRank,
  spearmanCorrelation,
} from '../../../datasets/ranking/metrics.js';
import { filterByKind, type Item } from '../../../datasets/ranking/records.js';
import { mean, range, topKIndices } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import { concatRows, dot, rowViews, takeRows } from '../../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { meanDirection, normalizeInPlace, type SentenceEncoder, stackVectors } from '../../text/encoder.js';
import { kMeansCentres } from '../../training/k-means.js';
import { buildBatches, Learner } from '../../training/learner.js';
import { ImpressionIndex, type IndexedClick, type IndexedImpression } from '../impression-index.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../ranker.js';
import { ElstarNetwork } from './network.js';
import { type ElstarOptions, elstarSchema } from './options.js';
import { type ArticleFeatures, UserScorer } from './user-scorer.js';

// ELStar recommends news from a variable number of long-term interests and one short-term interest. Only the paper's
// abstract was available, so the formulas are ours.
//
// 1. Encode articles from frozen title embeddings (`ElstarNetwork.encodeArticles`).
// 2. Start a shared pool of prototypes by k-means over the public articles (`start`, below).
// 3. Assign a user's clicks to the prototypes (`ElstarNetwork.assignClicks`).
// 4. Select diverse prototypes and group the rest with them (`selectInterests`, `ElstarNetwork.longTerm`).
// 5. Attend over the latest clicks (`ElstarNetwork.shortTerm`).
// 6. Let each candidate choose among those interests (`ElstarNetwork.scores`).
// 7. Train each click against sampled negatives (`fit`, below).

const NEGATIVES = 4;
const MAX_KMEANS_POINTS = 2048;

/** The articles' vectors without their category embeddings, which start at 0. Computed on the host, for k-means. */
async function projectArticles(
  encoder: SentenceEncoder,
  items: readonly Item[],
  weights: Tensors,
): Promise<Float32Array[]> {
  const projection = rowViews(weights['article.weight']);
  return rowViews(await encoder.pooled(items.map(getItemText))).map((vector) =>
    normalizeInPlace(Float32Array.from(projection, (row) => dot(row, vector))),
  );
}

export interface ElstarRanker extends RankerModel {
  /** The vector of each distinct article that a client's users clicked, for federated k-means. */
  clickedVectors(data: RankingExamples, weights: Tensors): Promise<Float32Array[]>;
}

function build(options: ElstarOptions, { catalogue, ...assets }: LoadedRankerAssets): ElstarRanker {
  if (!options.longTerm && !options.shortTerm)
    throw new SettingError(['model'], 'longTerm and shortTerm cannot both be 0.');
  const { items } = catalogue;
  const encoder = assets.text as SentenceEncoder;
  const impressions = new ImpressionIndex(catalogue);
  const categories = sortedUnique(items.map(({ category }) => category));
  const network = new ElstarNetwork(options, encoder.width, categories.length);
  const encodeArticles = async (subset: readonly Item[]): Promise<ArticleFeatures> => ({
    texts: await encoder.pooled(subset.map(getItemText)),
    categories: int32(subset.map(({ category }) => categories.indexOf(category as string))),
  });
  let encoded: Promise<ArticleFeatures> | undefined;
  const getArticles = () => {
    encoded ??= encodeArticles(items);
    return encoded;
  };

  /** Articles that were skipped in the click's impression or, if it lists none, any other articles. */
  const sampleNegatives = ({ skipped, item }: IndexedClick, random: SeededRandom) =>
    range(NEGATIVES).map(() =>
      skipped.length
        ? skipped[random.below(skipped.length)]
        : (item + 1 + random.below(items.length - 1)) % items.length,
    );

  /**
   * How broad a user's reading is: the number of categories or, with no categories, the articles' spread about their
   * mean.
   */
  const measureBreadth = (
    recentItems: readonly number[],
    vectors: readonly ArrayLike<number>[],
    centre: Float32Array,
  ) =>
    categories.length
      ? new Set(recentItems.map((item) => items[item].category)).size
      : 1 - mean(recentItems.map((item) => dot(vectors[item], centre)));

  return {
    tensors: network.tensors,
    tallies: ['auc', 'mrr', 'ndcg5', 'ndcg10', 'popularityAuc', 'cosineAuc', 'interests', 'breadthCorrelation'],
    check: (data) => void impressions.indexDataset(data),
    clickedVectors: (data, weights) =>
      projectArticles(
        encoder,
        [...new Set(impressions.indexDataset(data).clicks.map(({ item }) => items[item]))],
        weights,
      ),

    async start(randomWeights, random) {
      const { width, prototypes } = options;
      const points = await projectArticles(encoder, random.sample(items, MAX_KMEANS_POINTS), randomWeights);
      const centres = kMeansCentres(points, prototypes, random);
      const randomPrototypes = rowViews(randomWeights['pool.weight']);
      const prototypeVectors = randomPrototypes.map((row, k) => normalizeInPlace(Float32Array.from(centres[k] ?? row)));
      const identity = range(width * width).map((i) => Number(i % (width + 1) === 0));
      return {
        ...randomWeights,
        'pool.weight': { ...randomWeights['pool.weight'], ...stackVectors(prototypeVectors, width) },
        'match.weight': { ...randomWeights['match.weight'], ...float32(identity, [width, width]) },
      };
    },

    async fit(compute, data, fitOptions) {
      const { clicks } = impressions.indexDataset(data);
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      const scorer = new UserScorer(network, learner.workspace, await getArticles());
      const negativesRandom = fitOptions.random.fork('negatives');
      const toUser = (click: IndexedClick) => ({
        history: click.history,
        candidates: [click.item, ...sampleNegatives(click, negativesRandom)],
      });
      return learner.train({
        inputs: network.inputs.all,
        batches: buildBatches(clicks, fitOptions, async (batch) => (await scorer.buildBatch(batch.map(toUser))).inputs),
        loss: (batch, pass) => network.loss(batch, pass),
      });
    },

    async assess(compute, weights, data) {
      const { test } = impressions.indexDataset(data);
      const features = await getArticles();
      const accumulator = new RankingMetricAccumulator();
      const vectors = rowViews(features.texts);
      const popularity = impressions.countClicks(data);
      const breadths: number[] = [];
      const interestCounts: number[] = [];
      // Candidates are in the catalogue's order, so that a tie does not favour the click.
      const toUser = ({ history, clicked, skipped }: IndexedImpression) => {
        const negatives = skipped.length ? skipped : impressions.listUnseenItems(history);
        return { history, candidates: [...new Set([...clicked, ...negatives])].sort((a, b) => a - b) };
      };
      const scorer = new UserScorer(network, await compute.load(weights), features);
      for await (const { record, candidates, scores, interests } of scorer.score(test, toUser)) {
        const clickedPositions = record.clicked.map((item) => candidates.indexOf(item));
        const recentItems = record.history.slice(-network.historyLength);
        const gains = new Map(clickedPositions.map((position) => [position, 1]));
        const ranking = range(scores.length).sort((a, b) => scores[b] - scores[a]);
        const centre = meanDirection(takeRows(features.texts, recentItems).data, encoder.width);
        accumulator.add({
          auc: areaUnderCurve(scores, clickedPositions),
          mrr: reciprocalRank(ranking, gains),
          ndcg5: ndcgAt(5, ranking, gains),
          ndcg10: ndcgAt(10, ranking, gains),
          popularityAuc: areaUnderCurve(
            candidates.map((item) => popularity[item]),
            clickedPositions,
          ),
          cosineAuc: areaUnderCurve(
            candidates.map((item) => dot(vectors[item], centre)),
            clickedPositions,
          ),
          interests,
        });
        if (recentItems.length === 0) continue;
        breadths.push(measureBreadth(recentItems, vectors, centre));
        interestCounts.push(interests);
      }
      accumulator.add({ breadthCorrelation: spearmanCorrelation(breadths, interestCounts) }, interestCounts.length);
      return accumulator;
    },

    async rank(compute, weights, { queries, top }) {
      const allItems = [...items];
      const addNewItem = (item: Item) => {
        allItems.push(item);
        return allItems.length - 1;
      };
      const users = filterByKind('impression', queries).map((query) => ({
        history: impressions.toItemIndices(query.history),
        candidates: [...new Set(impressions.resolveCandidates(query, addNewItem))],
      }));
      // New articles that the queries describe get rows after the catalogue's.
      const parts = [await getArticles(), await encodeArticles(allItems.slice(items.length))];
      const features = {
        texts: concatRows(parts.map(({ texts }) => texts)),
        categories: concatRows(parts.map((part) => part.categories)),
      };
      const scorer = new UserScorer(network, await compute.load(weights), features);
      const rankings: Ranked[][] = [];
      for await (const { candidates, scores } of scorer.score(users, (user) => user))
        rankings.push(
          topKIndices(scores, top).map((position) => ({
            id: allItems[candidates[position]].id,
            score: scores[position],
          })),
        );
      return rankings;
    },
  };
}

export default defineRanker({
  name: 'elstar',
  options: elstarSchema,
  reads: ['impression'],
  needs: ['catalogue', 'encoder'],
  training: { batchSize: 64, optimizer: { name: 'adam', lr: 1e-3 } },
  build,
});
