import { distinct } from '../../datasets/ranking/catalogue.js';
import {
  areaUnderCurve,
  ndcgAt,
  rankCorrelation,
  reciprocalRank,
  Tallies,
  topOf,
} from '../../datasets/ranking/metrics.js';
import { type Item, ofKind } from '../../datasets/ranking/records.js';
import { type Encoder, meanDirection, stacked, toUnit } from '../../models/text/encoder.js';
import type { SeededRandom } from '../../shared/random.js';
import { mean, range } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { float32, int32, type Tensors } from '../../shared/tensor.js';
import { dot, eachRow, joinRows, takeRows } from '../../shared/tensor-rows.js';
import { centresOf } from '../common/clusters.js';
import { batchesFor, Learner } from '../common/training.js';
import { type Choice, Choices } from '../ranking/choices.js';
import type { Behaviour, RankerDefinition, Supplies } from '../ranking/ranker.js';
import { Network } from './network.js';
import type { Options } from './options.js';
import { type Articles, Serving } from './readers.js';

const [NEGATIVES, MAX_CLUSTERED] = [4, 2048];

/** Articles as the untrained network sees them, when no category counts yet. */
async function projected(text: Encoder, items: readonly Item[], weights: Tensors): Promise<Float32Array[]> {
  const projection = eachRow(weights['article.weight']);
  return eachRow(await text.pooled(items.map(titleOf))).map((vector) =>
    toUnit(Float32Array.from(projection, (row) => dot(row, vector))),
  );
}

const titleOf = ({ title, id }: Item) => title || id;

export interface Elstar extends Behaviour {
  /** One for each different article that was clicked. */
  clickedVectors(data: Parameters<Behaviour['check']>[0], weights: Tensors): Promise<Float32Array[]>;
}

function build(options: Options, { catalogue, ...supplies }: Supplies): Elstar {
  if (!options.longTerm && !options.shortTerm)
    throw new SettingError(['model'], 'longTerm and shortTerm cannot both be 0.');
  const { items } = catalogue;
  const text = supplies.text as Encoder;
  const choices = new Choices(catalogue);
  const categories = distinct(items.map(({ category }) => category));
  const network = new Network(options, text.width, categories.length);
  const articlesOf = async (some: readonly Item[]): Promise<Articles> => ({
    texts: await text.pooled(some.map(titleOf)),
    categories: int32(some.map(({ category }) => categories.indexOf(category as string))),
  });
  let encoded: Promise<Articles> | undefined;
  const articles = () => {
    encoded ??= articlesOf(items);
    return encoded;
  };

  /** From the same impression, or where that shows none, any others. */
  const negativesOf = ({ skipped, item }: Choice & { item: number }, random: SeededRandom) =>
    range(NEGATIVES).map(() =>
      skipped.length
        ? skipped[random.below(skipped.length)]
        : (item + 1 + random.below(items.length - 1)) % items.length,
    );

  /** The number of categories read, or with no categories how far the articles lie from their mean. */
  const breadthOf = (read: readonly number[], vectors: readonly ArrayLike<number>[], centre: Float32Array) =>
    categories.length
      ? new Set(read.map((item) => items[item].category)).size
      : 1 - mean(read.map((item) => dot(vectors[item], centre)));

  return {
    tensors: network.tensors,
    tallies: ['auc', 'mrr', 'ndcg5', 'ndcg10', 'popularityAuc', 'cosineAuc', 'interests', 'breadthCorrelation'],
    check: (data) => void choices.in(data),
    clickedVectors: (data, weights) =>
      projected(text, [...new Set(choices.in(data).clicks.map(({ item }) => items[item]))], weights),

    async start(drawn, random) {
      const { width, prototypes } = options;
      const points = await projected(text, random.sample(items, MAX_CLUSTERED), drawn);
      const centres = centresOf(points, prototypes, random);
      const spare = eachRow(drawn['pool.weight']);
      const pool = spare.map((row, k) => toUnit(Float32Array.from(centres[k] ?? row)));
      const identity = range(width * width).map((i) => Number(i % (width + 1) === 0));
      return {
        ...drawn,
        'pool.weight': { ...drawn['pool.weight'], ...stacked(pool, width) },
        'match.weight': { ...drawn['match.weight'], ...float32(identity, [width, width]) },
      };
    },

    async fit(compute, data, session) {
      const { clicks } = choices.in(data);
      const { random } = session;
      const learner = await Learner.load(compute, network.tensors, session);
      const serving = new Serving(network, learner.workspace, await articles());
      const step = learner.step(network.inputs.all, (batch, pass) => network.loss(batch, pass));
      const draws = random.fork('negatives');
      for (const rows of batchesFor(clicks.length, session)) {
        const readers = rows.map((row) => ({
          ...clicks[row],
          candidates: [clicks[row].item, ...negativesOf(clicks[row], draws)],
        }));
        await step((await serving.prepare(readers)).inputs);
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const { clicks, test } = choices.in(data);
      const all = await articles();
      const tallies = new Tallies();
      const vectors = eachRow(all.texts);
      const popularity = items.map(() => 0);
      for (const { item } of clicks) popularity[item]++;
      const [breadths, counts]: number[][] = [[], []];
      // In the catalogue's order, so that a tie does not favour the click.
      const readerOf = ({ history, clicked, skipped }: Choice) => ({
        history,
        candidates: [...new Set([...clicked, ...(skipped.length ? skipped : choices.unseen(history))])].sort(
          (a, b) => a - b,
        ),
      });
      const serving = new Serving(network, await compute.load(weights), all);
      for await (const { asked, candidates, scores, interests } of serving.score(test, readerOf)) {
        const places = asked.clicked.map((item) => candidates.indexOf(item));
        const read = asked.history.slice(-network.clicks);
        const gains = new Map(places.map((place) => [place, 1]));
        const ranking = range(scores.length).sort((a, b) => scores[b] - scores[a]);
        const centre = meanDirection(takeRows(all.texts, read).data, text.width);
        tallies.add({
          auc: areaUnderCurve(scores, places),
          mrr: reciprocalRank(ranking, gains),
          ndcg5: ndcgAt(5, ranking, gains),
          ndcg10: ndcgAt(10, ranking, gains),
          popularityAuc: areaUnderCurve(
            candidates.map((item) => popularity[item]),
            places,
          ),
          cosineAuc: areaUnderCurve(
            candidates.map((item) => dot(vectors[item], centre)),
            places,
          ),
          interests,
        });
        if (read.length === 0) continue;
        breadths.push(breadthOf(read, vectors, centre));
        counts.push(interests);
      }
      tallies.add({ breadthCorrelation: rankCorrelation(breadths, counts) }, counts.length);
      return tallies;
    },

    async rank(compute, weights, { queries, top }) {
      const listed = [...items];
      const readers = ofKind('impression', queries).map((query) => ({
        history: choices.known(query.history),
        candidates: [...new Set(choices.candidatesOf(query, (item) => listed.push(item) - 1))],
      }));
      const parts = [await articles(), await articlesOf(listed.slice(items.length))];
      const all = {
        texts: joinRows(parts.map(({ texts }) => texts)),
        categories: joinRows(parts.map((each) => each.categories)),
      };
      const serving = new Serving(network, await compute.load(weights), all);
      const lists: { id: string; score: number }[][] = [];
      for await (const { candidates, scores } of serving.score(readers, (reader) => reader))
        lists.push(topOf(scores, top).map((place) => ({ id: listed[candidates[place]].id, score: scores[place] })));
      return lists;
    },
  };
}

export default {
  reads: ['impression'],
  needs: ['catalogue', 'encoder'],
  training: { batchSize: 64, optimizer: { name: 'adam', lr: 1e-3 } },
  build,
} satisfies RankerDefinition<Options>;
