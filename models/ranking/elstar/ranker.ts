import { sortedUnique } from '../../../datasets/ranking/catalogue.js';
import {
  areaUnderCurve,
  MetricAccumulator,
  ndcgAt,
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
import { Learner, trainingBatches } from '../../training/learner.js';
import { ImpressionIndex, type IndexedImpression } from '../impression-index.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../ranker.js';
import { ElstarNetwork } from './network.js';
import type { ElstarOptions } from './options.js';
import { elstarSchema } from './options.js';
import { type ArticleFeatures, UserScorer } from './user-scorer.js';

const NEGATIVES = 4;
const MAX_KMEANS_POINTS = 2048;

/** Articles as the untrained network sees them, when no category counts yet. */
async function projectArticles(
  encoder: SentenceEncoder,
  items: readonly Item[],
  weights: Tensors,
): Promise<Float32Array[]> {
  const projection = rowViews(weights['article.weight']);
  return rowViews(await encoder.pooled(items.map(getTitle))).map((vector) =>
    normalizeInPlace(Float32Array.from(projection, (row) => dot(row, vector))),
  );
}

const getTitle = ({ title, id }: Item) => title || id;

export interface ElstarRanker extends RankerModel {
  /** One for each different article that was clicked. */
  clickedVectors(data: Parameters<RankerModel['check']>[0], weights: Tensors): Promise<Float32Array[]>;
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
    texts: await encoder.pooled(subset.map(getTitle)),
    categories: int32(subset.map(({ category }) => categories.indexOf(category as string))),
  });
  let encoded: Promise<ArticleFeatures> | undefined;
  const getArticles = () => {
    encoded ??= encodeArticles(items);
    return encoded;
  };

  /** From the same impression, or where that shows none, any others. */
  const sampleNegatives = ({ skipped, item }: IndexedImpression & { item: number }, random: SeededRandom) =>
    range(NEGATIVES).map(() =>
      skipped.length
        ? skipped[random.below(skipped.length)]
        : (item + 1 + random.below(items.length - 1)) % items.length,
    );

  /** The number of categories read, or with no categories how far the articles lie from their mean. */
  const measureBreadth = (readItems: readonly number[], vectors: readonly ArrayLike<number>[], centre: Float32Array) =>
    categories.length
      ? new Set(readItems.map((item) => items[item].category)).size
      : 1 - mean(readItems.map((item) => dot(vectors[item], centre)));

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
      const { random } = fitOptions;
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      const scorer = new UserScorer(network, learner.workspace, await getArticles());
      const step = learner.step(network.inputs.all, (batch, pass) => network.loss(batch, pass));
      const negativesRandom = random.fork('negatives');
      for (const rows of trainingBatches(clicks.length, fitOptions)) {
        const users = rows.map((row) => ({
          ...clicks[row],
          candidates: [clicks[row].item, ...sampleNegatives(clicks[row], negativesRandom)],
        }));
        await step((await scorer.buildBatch(users)).inputs);
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const { clicks, test } = impressions.indexDataset(data);
      const features = await getArticles();
      const accumulator = new MetricAccumulator();
      const vectors = rowViews(features.texts);
      const popularity = items.map(() => 0);
      for (const { item } of clicks) popularity[item]++;
      const [breadths, interestCounts]: number[][] = [[], []];
      // In the catalogue's order, so that a tie does not favour the click.
      const toUser = ({ history, clicked, skipped }: IndexedImpression) => ({
        history,
        candidates: [
          ...new Set([...clicked, ...(skipped.length ? skipped : impressions.listUnseenItems(history))]),
        ].sort((a, b) => a - b),
      });
      const scorer = new UserScorer(network, await compute.load(weights), features);
      for await (const { asked, candidates, scores, interests } of scorer.score(test, toUser)) {
        const clickedPositions = asked.clicked.map((item) => candidates.indexOf(item));
        const readItems = asked.history.slice(-network.historyLength);
        const gains = new Map(clickedPositions.map((position) => [position, 1]));
        const ranking = range(scores.length).sort((a, b) => scores[b] - scores[a]);
        const centre = meanDirection(takeRows(features.texts, readItems).data, encoder.width);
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
        if (readItems.length === 0) continue;
        breadths.push(measureBreadth(readItems, vectors, centre));
        interestCounts.push(interests);
      }
      accumulator.add({ breadthCorrelation: spearmanCorrelation(breadths, interestCounts) }, interestCounts.length);
      return accumulator;
    },

    async rank(compute, weights, { queries, top }) {
      const allItems = [...items];
      const users = filterByKind('impression', queries).map((query) => ({
        history: impressions.toItemIndices(query.history),
        candidates: [...new Set(impressions.resolveCandidates(query, (item) => allItems.push(item) - 1))],
      }));
      const parts = [await getArticles(), await encodeArticles(allItems.slice(items.length))];
      const features = {
        texts: concatRows(parts.map(({ texts }) => texts)),
        categories: concatRows(parts.map((part) => part.categories)),
      };
      const scorer = new UserScorer(network, await compute.load(weights), features);
      const rankings: { id: string; score: number }[][] = [];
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
