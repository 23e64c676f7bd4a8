import { buildBm25Index } from '../../../datasets/ranking/bm25.js';
import { getItemText, indexByName } from '../../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { type Gains, ndcgAt, RankingMetricAccumulator, recallAt } from '../../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord, requireQuestion, type Search } from '../../../datasets/ranking/records.js';
import type { Compute } from '../../../kernels/engine.js';
import { inputError } from '../../../shared/errors.js';
import { mean, range, topKIndices } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { dot, float32Rows, int32Rows, rowViews } from '../../../shared/tensor/rows.js';
import { float32, type HostTensor, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { type SentenceEncoder, stackVectors } from '../../text/encoder.js';
import { buildBatches, Learner } from '../../training/learner.js';
import { resolveIdShape, SemanticIdTable } from '../generative/id-table.js';
import { inBatches } from '../in-batches.js';
import { InferenceStepCache } from '../inference-step-cache.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../ranker.js';
import { buildCategoryTable, buildSemanticIds } from './build-ids.js';
import { CategoryTree } from './category-tree.js';
import { CalirNetwork, MAX_QUERY_TOKENS } from './network.js';
import { type CalirOptions, calirSchema } from './options.js';

// CaLIR (arXiv 2606.07075) searches for products by predicting a category path in latent steps, and then generating
// semantic IDs within the likeliest categories.
//
// 1. Make semantic IDs with an RQ-VAE, and a tree of categories (`buildSemanticIds`, `buildCategoryTable`).
// 2. Read the query, and take one latent step for each level of the tree (`CalirNetwork.encodeQuery`).
// 3. Train the ID's generation, each level's classifier and its prototypes together (`CalirNetwork.loss`).
// 4. To search, pick the top leaf categories, and run beam search in the union of their tries (`search`, below).

const INFERENCE_BATCH_SIZE = 32;

interface ProductQuery {
  readonly text: string;
  readonly gains: Gains;
  readonly candidates?: readonly number[];
}

function build(options: CalirOptions, { catalogue: { items }, ...assets }: LoadedRankerAssets): RankerModel {
  const encoder = assets.text as SentenceEncoder;
  const { ids, categories } = assets.base as Tensors;
  const table = SemanticIdTable.from(ids);
  const rowById = indexByName(items.map(({ id }) => id));
  const tree = new CategoryTree(categories, table);
  const network = new CalirNetwork(
    options,
    resolveIdShape(options, items.length),
    encoder.width,
    options.reasoning ? tree.parents.map(({ length }) => length) : [],
  );
  const stepCache = new InferenceStepCache();
  const titleQueries = items.map(
    (item, row): ProductQuery => ({ text: getItemText(item), gains: new Map([[row, 1]]) }),
  );
  const encodeQuery = memoize(
    (query: ProductQuery): Promise<HostTensor> => encoder.tokens(query.text, MAX_QUERY_TOKENS),
  );

  /** A relevant product that the catalogue lacks gets a negative index, so that metrics count it as missed. */
  function parseQuery(search: Search): ProductQuery {
    const relevant = Object.entries(search.relevant).filter(([, gain]) => gain > 0);
    const candidates = search.candidates?.map((id) => {
      if (!rowById.has(id)) throw inputError(`${search.where}: the catalogue has no "${id}".`);
      return rowById.get(id) as number;
    });
    return {
      text: requireQuestion(search),
      gains: new Map(relevant.map(([id, gain], i) => [rowById.get(id) ?? -1 - i, gain])),
      candidates,
    };
  }
  const parseQueries = (records: readonly RankingRecord[]) => filterByKind('search', records).map(parseQuery);
  /** One training example for each relevant product of each query. */
  const toPairs = (queries: readonly ProductQuery[]) =>
    queries.flatMap((query) => [...query.gains.keys()].flatMap((item) => (item < 0 ? [] : { query, item })));
  const prepareData = memoize(({ train, test }: RankingExamples) => {
    const pairs = toPairs(parseQueries(train));
    if (pairs.length === 0)
      throw inputError(
        `${train[0].where}: neither this nor any other training search has a relevant product of the catalogue.`,
      );
    return {
      pairs: [...pairs, ...toPairs(options.titles ? titleQueries : [])],
      tests: parseQueries(test).filter(({ gains }) => gains.size),
    };
  });

  async function pack(queries: readonly ProductQuery[]) {
    const encoded: HostTensor[] = [];
    for (const query of queries) encoded.push(await encodeQuery(query));
    const vectors = encoded.map(({ data }) => data);
    return {
      tokens: float32(stackVectors(vectors, MAX_QUERY_TOKENS * encoder.width).data, [
        encoded.length,
        MAX_QUERY_TOKENS,
        encoder.width,
      ]),
      visible: float32Rows(encoded.map(({ shape }) => range(MAX_QUERY_TOKENS).map((i) => Number(i < shape[0])))),
    };
  }

  function buildCategoryTargets(pairs: readonly { query: ProductQuery; item: number }[], level: number): Tensors {
    const parents = tree.parents[level];
    const categoryAtLevel = (item: number) => tree.paths[item]?.[level];
    const multiHot = (categories: readonly number[]) =>
      parents.map((_, category) => Number(categories.includes(category)));
    const siblingMask = (item: number) => parents.map((parent) => Number(parent === parents[categoryAtLevel(item)]));
    return {
      [`category${level}`]: int32(pairs.map(({ item }) => categoryAtLevel(item))),
      [`siblings${level}`]: float32Rows(pairs.map(({ item }) => siblingMask(item))),
      [`positive${level}`]: float32Rows(
        pairs.map(({ query }) => multiHot([...query.gains.keys()].map(categoryAtLevel))),
      ),
    };
  }

  async function* search(compute: Compute, weights: Tensors, queries: readonly ProductQuery[], beamWidth: number) {
    const run = stepCache.bind(await compute.load(weights));
    const count = options.reasoning ? options.categories : 'all';
    // Attention among the beams takes memory in the square of their number.
    const batchSize = Math.ceil(INFERENCE_BATCH_SIZE * Math.min(1, (100 / beamWidth) ** 2));
    for (const batchQueries of inBatches(queries, batchSize)) {
      const outputs = await run('query', await pack(batchQueries), (batch, pass) => {
        const { context, levels } = network.encodeQuery(batch, pass);
        return { ...context, ...Object.fromEntries(levels.map(({ logits }, level) => [`logits${level}`, logits])) };
      });
      const logits = network.categoryCounts.map((_, level) => rowViews(outputs[`logits${level}`]));
      const getQueryLogits = (i: number) => logits.map((level) => level[i]);
      const selectedLeaves = batchQueries.map((_, i) =>
        count === 'all' ? undefined : tree.topLeaves(getQueryLogits(i), count),
      );
      const constraints = batchQueries.map(({ candidates }, i) => ({
        tries: candidates
          ? [table.buildTrie(candidates)]
          : (selectedLeaves[i]?.map((leaf) => tree.tries[leaf]) ?? [table.trie]),
      }));
      for (const [i, result] of (await network.idDecoder.beamSearch(run, outputs, constraints, beamWidth)).entries())
        yield { ...result, query: batchQueries[i], leaves: selectedLeaves[i] };
    }
  }

  const baselines = memoize(async (queries: readonly ProductQuery[]) => {
    const texts = queries.map((title) => title.text);
    return { scoreByBm25: buildBm25Index(texts), vectors: rowViews(await encoder.pooled(texts)) };
  });

  return {
    tensors: network.tensors,
    tallies: [
      'recall10',
      'recall100',
      'ndcg10',
      'coverage',
      'nodes',
      'bm25Recall100',
      'bm25Ndcg10',
      'cosineRecall100',
      'cosineNdcg10',
    ],
    errors: ['recall100', 'ndcg10'],
    check: (data) => void prepareData(data),

    async fit(compute, data, fitOptions) {
      const { pairs } = prepareData(data);
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      const buildBatch = async (batch: typeof pairs): Promise<Tensors> => {
        const ids = int32Rows(batch.map(({ item }) => [table.ids[item]]));
        const categoryTargets = network.categoryCounts.map((_, level) => buildCategoryTargets(batch, level));
        return Object.assign({ ids }, await pack(batch.map(({ query }) => query)), ...categoryTargets);
      };
      return learner.train({
        batches: buildBatches(pairs, fitOptions, buildBatch),
        loss: (batch, pass) => network.loss(batch, pass),
        cacheKey: network,
      });
    },

    async assess(compute, weights, data) {
      const { scoreByBm25, vectors } = await baselines(titleQueries);
      const accumulator = new RankingMetricAccumulator();
      const beamWidth = Math.min(items.length, options.beams);
      const { tests } = prepareData(data);
      for await (const { query, hits, visited, leaves } of search(compute, weights, tests, beamWidth)) {
        const { gains } = query;
        const retrieved = hits.map(({ item }) => item);
        const { data: vector } = await encoder.pooled([query.text]);
        const byBm25 = topKIndices(scoreByBm25(query.text), 100);
        const cosines = vectors.map((titleVector) => dot(titleVector, vector));
        const byCosine = topKIndices(cosines, 100);
        accumulator.add({
          recall10: recallAt(10, retrieved, gains),
          recall100: recallAt(100, retrieved, gains),
          ndcg10: ndcgAt(10, retrieved, gains),
          // The fraction of relevant products that lie in the categories that were searched.
          coverage: mean(
            [...gains.keys()].map((item) => Number(item >= 0 && (leaves?.includes(tree.getLeaf(item)) ?? true))),
          ),
          nodes: visited,
          bm25Recall100: recallAt(100, byBm25, gains),
          bm25Ndcg10: ndcgAt(10, byBm25, gains),
          cosineRecall100: recallAt(100, byCosine, gains),
          cosineNdcg10: ndcgAt(10, byCosine, gains),
        });
      }
      return accumulator;
    },

    async rank(compute, weights, { queries, top }) {
      const rankings: Ranked[][] = [];
      const beamWidth = Math.min(items.length, Math.max(top, options.beams));
      for await (const { hits } of search(compute, weights, parseQueries(queries), beamWidth))
        rankings.push(hits.slice(0, top).map(({ item, score }) => ({ id: items[item].id, score })));
      return rankings;
    },
  };
}

export default defineRanker({
  name: 'calir',
  options: calirSchema,
  reads: ['search'],
  needs: ['catalogue', 'encoder', 'base'],
  training: { batchSize: 64, clipNorm: 1, optimizer: { name: 'adamw', lr: 3e-3 } },
  baseOptions: ({ levels, codes, branches, tokenizerSteps }) => ({ levels, codes, branches, tokenizerSteps }),
  async buildBase(options, { catalogue: { items }, text: encoder }, { compute, random }) {
    if (items.length < 2) throw inputError('The catalogue needs at least 2 products. List them in items.jsonl.');
    resolveIdShape(options, items.length);
    const embeddings = await (encoder as SentenceEncoder).pooled(items.map(getItemText));
    return {
      ids: await buildSemanticIds(compute, embeddings, options, random.fork('ids')),
      categories: buildCategoryTable(items, embeddings, options, random.fork('categories')),
    };
  },
  build,
});
