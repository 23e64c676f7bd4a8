import { inOrder } from '../../datasets/batches.js';
import { bm25 } from '../../datasets/ranking/bm25.js';
import { positionsOf } from '../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { type Gains, ndcgAt, recallAt, Tallies, topOf } from '../../datasets/ranking/metrics.js';
import { type Item, ofKind, questionOf, type RankingRecord, type Search } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { type Encoder, stacked } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { mean, range } from '../../shared/records.js';
import { float32, type HostTensor, int32, type Tensors } from '../../shared/tensor.js';
import { dot, eachRow, float32Rows, int32Rows } from '../../shared/tensor-rows.js';
import { batchesFor, Learner } from '../common/training.js';
import { IdTable, idShapeOf } from '../generative/table.js';
import { type Behaviour, type Ranked, type RankerDefinition, remembered, type Supplies } from '../ranking/ranker.js';
import { Runner } from '../ranking/steps.js';
import { MAX_TOKENS, Network } from './network.js';
import type { Options } from './options.js';
import { categoryTable, semanticIds } from './publishing.js';
import { CategoryTree } from './tree.js';

const AT_ONCE = 32;

const titleOf = ({ title, id }: Item) => title || id;

interface Query {
  readonly text: string;
  readonly gains: Gains;
  readonly candidates?: readonly number[];
}

function build(options: Options, { catalogue: { items }, ...supplies }: Supplies): Behaviour {
  const text = supplies.text as Encoder;
  const { ids, categories } = supplies.base as Tensors;
  const table = IdTable.of(ids);
  const rows = positionsOf(items.map(({ id }) => id));
  const tree = new CategoryTree(categories, table);
  const network = new Network(
    options,
    idShapeOf(options, items.length),
    text.width,
    options.reasoning ? tree.parents.map(({ length }) => length) : [],
  );
  const runner = new Runner();
  const titles = items.map((item, row): Query => ({ text: titleOf(item), gains: new Map([[row, 1]]) }));
  const tokensOf = remembered((query: Query): Promise<HostTensor> => text.tokens(query.text, MAX_TOKENS));

  /** A relevant product that the catalogue lacks gets a negative number, and so counts as missed. */
  function queryOf(search: Search): Query {
    const relevant = Object.entries(search.relevant).filter(([, gain]) => gain > 0);
    const candidates = search.candidates?.map((id) => {
      if (!rows.has(id)) throw inputError(`${search.where}: the catalogue has no "${id}".`);
      return rows.get(id) as number;
    });
    return {
      text: questionOf(search),
      gains: new Map(relevant.map(([id, gain], i) => [rows.get(id) ?? -1 - i, gain])),
      candidates,
    };
  }
  const queriesIn = (records: readonly RankingRecord[]) => ofKind('search', records).map(queryOf);
  const pairsOf = (queries: readonly Query[]) =>
    queries.flatMap((query) => [...query.gains.keys()].flatMap((item) => (item < 0 ? [] : { query, item })));
  const prepared = remembered(({ train, test }: RankingExamples) => {
    const pairs = pairsOf(queriesIn(train));
    if (pairs.length === 0)
      throw inputError(
        `${train[0].where}: neither this nor any other training search has a relevant product of the catalogue.`,
      );
    return {
      pairs: [...pairs, ...pairsOf(options.titles ? titles : [])],
      tests: queriesIn(test).filter(({ gains }) => gains.size),
    };
  });

  async function pack(queries: readonly Query[]) {
    const all: HostTensor[] = [];
    for (const query of queries) all.push(await tokensOf(query));
    const vectors = all.map(({ data }) => data);
    return {
      tokens: float32(stacked(vectors, MAX_TOKENS * text.width).data, [all.length, MAX_TOKENS, text.width]),
      visible: float32Rows(all.map(({ shape }) => range(MAX_TOKENS).map((i) => Number(i < shape[0])))),
    };
  }

  function guidanceFor(pairs: readonly { query: Query; item: number }[], level: number): Tensors {
    const parents = tree.parents[level];
    const at = (item: number) => tree.paths[item]?.[level];
    const marking = (categories: readonly number[]) => parents.map((_, each) => Number(categories.includes(each)));
    const siblingsOf = (item: number) => parents.map((parent) => Number(parent === parents[at(item)]));
    return {
      [`category${level}`]: int32(pairs.map(({ item }) => at(item))),
      [`siblings${level}`]: float32Rows(pairs.map(({ item }) => siblingsOf(item))),
      [`positive${level}`]: float32Rows(pairs.map(({ query }) => marking([...query.gains.keys()].map(at)))),
    };
  }

  async function* search(compute: Compute, weights: Tensors, queries: readonly Query[], width: number) {
    const run = runner.on(await compute.load(weights));
    const count = options.reasoning ? options.categories : 'all';
    for (const places of inOrder(queries.length, Math.ceil(AT_ONCE * Math.min(1, (100 / width) ** 2)))) {
      const some = places.map((i) => queries[i]);
      const read = await run('read', await pack(some), (batch, pass) => {
        const { context, levels } = network.read(batch, pass);
        return { ...context, ...Object.fromEntries(levels.map(({ logits }, level) => [`logits${level}`, logits])) };
      });
      const logits = network.sizes.map((_, level) => eachRow(read[`logits${level}`]));
      const logitsOf = (i: number) => logits.map((level) => level[i]);
      const chosen = some.map((_, i) => (count === 'all' ? undefined : tree.likeliest(logitsOf(i), count)));
      const scopes = some.map(({ candidates }, i) => ({
        tries: candidates ? [table.trieOf(candidates)] : (chosen[i]?.map((leaf) => tree.tries[leaf]) ?? [table.trie]),
      }));
      for (const [i, found] of (await network.writer.search(run, read, scopes, width)).entries())
        yield { ...found, query: some[i], leaves: chosen[i] };
    }
  }

  const baselines = remembered(async (all: readonly Query[]) => {
    const texts = all.map((title) => title.text);
    return { keywords: bm25(texts), vectors: eachRow(await text.pooled(texts)) };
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
    check: (data) => void prepared(data),

    async fit(compute, data, session) {
      const { pairs } = prepared(data);
      const learner = await Learner.load(compute, network.tensors, session);
      const step = learner.stepOnRows((batch, pass) => network.loss(batch, pass), network);
      for (const places of batchesFor(pairs.length, session)) {
        const some = places.map((i) => pairs[i]);
        const ids = int32Rows(some.map(({ item }) => [table.ids[item]]));
        const guidance = network.sizes.map((_, level) => guidanceFor(some, level));
        await step(Object.assign({ ids }, await pack(some.map(({ query }) => query)), ...guidance));
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const { keywords, vectors } = await baselines(titles);
      const tallies = new Tallies();
      const width = Math.min(items.length, options.beams);
      for await (const { query, hits, visited, leaves } of search(compute, weights, prepared(data).tests, width)) {
        const { gains } = query;
        const own = hits.map(({ item }) => item);
        const { data: vector } = await text.pooled([query.text]);
        const [byWords, byCosine] = [keywords(query.text), vectors.map((each) => dot(each, vector))].map((scores) =>
          topOf(scores, 100),
        );
        tallies.add({
          recall10: recallAt(10, own, gains),
          recall100: recallAt(100, own, gains),
          ndcg10: ndcgAt(10, own, gains),
          coverage: mean(
            [...gains.keys()].map((item) => Number(item >= 0 && (leaves?.includes(tree.leafOf(item)) ?? true))),
          ),
          nodes: visited,
          bm25Recall100: recallAt(100, byWords, gains),
          bm25Ndcg10: ndcgAt(10, byWords, gains),
          cosineRecall100: recallAt(100, byCosine, gains),
          cosineNdcg10: ndcgAt(10, byCosine, gains),
        });
      }
      return tallies;
    },

    async rank(compute, weights, { queries, top }) {
      const lists: Ranked[][] = [];
      const width = Math.min(items.length, Math.max(top, options.beams));
      for await (const { hits } of search(compute, weights, queriesIn(queries), width))
        lists.push(hits.slice(0, top).map(({ item, score }) => ({ id: items[item].id, score })));
      return lists;
    },
  };
}

export default {
  reads: ['search'],
  needs: ['catalogue', 'encoder', 'base'],
  training: { batchSize: 64, clipNorm: 1, optimizer: { name: 'adamw', lr: 3e-3 } },
  baseOptions: ({ levels, codes, branches, tokenizerSteps }) => ({ levels, codes, branches, tokenizerSteps }),
  async publish(options, { catalogue: { items }, text }, { compute, random }) {
    if (items.length < 2) throw inputError('The catalogue needs at least 2 products. List them in items.jsonl.');
    idShapeOf(options, items.length);
    const embeddings = await (text as Encoder).pooled(items.map(titleOf));
    return {
      ids: await semanticIds(compute, embeddings, options, random.fork('ids')),
      categories: categoryTable(items, embeddings, options, random.fork('categories')),
    };
  },
  build,
} satisfies RankerDefinition<Options>;
