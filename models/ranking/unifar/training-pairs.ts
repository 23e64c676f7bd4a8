import { FACETS, type Search } from '../../../datasets/ranking/records.js';
import { range } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import { Indexer } from '../indexer.js';
import type { Corpus } from './corpus.js';
import type { UnifarNetwork } from './network.js';
import { type Passage, splitPassage } from './passages.js';

const NEGATIVES = 3;

/** One contrastive example: `query` should score `target` above the negatives and the batch's other targets. */
interface ContrastivePair {
  readonly query: Passage;
  readonly target: Passage;
  /** Texts that are relevant too, and so are never used as negatives for this query. */
  readonly knownPositives: readonly Passage[];
  readonly negatives: readonly Passage[];
  readonly search?: Search;
}

/** Draws an example, with a fresh target and fresh negatives each time. */
export type PairSampler = (random: SeededRandom) => Promise<ContrastivePair | undefined>;

/** Tells the network whether each query is a question, and which facet it asks for, if any. */
export const encodeQueryTypes = (searches: readonly (Search | undefined)[], facets: number) => ({
  isQuestion: float32(
    searches.map((search) => Number(search?.question !== undefined)),
    [searches.length, 1],
  ),
  facetMask: float32(
    ...padRows(searches.map((search) => range(facets).map((f) => Number(facets > 1 && search?.facet === FACETS[f])))),
  ),
});

/**
 * The training examples of both losses. Paper-to-paper pairs are papers that are known to be related, or that answer
 * the same question. If there are none, they are the two halves of each relevant paper.
 */
export function buildPairSamplers(
  corpus: Corpus,
  searches: readonly Search[],
): Record<'questions' | 'pairs', PairSampler[]> {
  const relevantRows = (search: Search) => [...corpus.gains(search).keys()].filter((row) => row >= 0);
  async function encodeRows(rows: readonly number[]) {
    const encoded = [];
    for (const row of rows) encoded.push(await corpus.encodePaper(corpus.papers[row]));
    return encoded;
  }
  const samplerForSearch =
    (search: Search): PairSampler =>
    async (random) => {
      const query = await corpus.encodeQuery(search);
      const knownPositives = await encodeRows(random.shuffled(relevantRows(search)));
      const negatives = search.question === undefined ? [] : random.sample(corpus.hardNegatives(search), NEGATIVES);
      return { query, target: knownPositives[0], knownPositives, negatives: await encodeRows(negatives), search };
    };
  const samplerForCoRelevant =
    (search: Search): PairSampler =>
    async (random) => {
      const knownPositives = await encodeRows(random.shuffled(relevantRows(search)));
      return { query: knownPositives[0], target: knownPositives[1], knownPositives, negatives: [] };
    };
  const samplerForHalves =
    (row: number): PairSampler =>
    async () => {
      const [passage] = await encodeRows([row]);
      const [query, target] = passage.labels.length > 1 ? splitPassage(passage) : [];
      return query && { query, target, knownPositives: [passage], negatives: [] };
    };

  const usable = searches.filter((search) => relevantRows(search).length > 0);
  const questions = usable.filter(({ question }) => question !== undefined);
  const pairs = [
    ...usable.filter(({ question }) => question === undefined).map(samplerForSearch),
    ...questions.filter((search) => relevantRows(search).length > 1).map(samplerForCoRelevant),
  ];
  return {
    questions: questions.map(samplerForSearch),
    pairs: pairs.length ? pairs : [...new Set(questions.flatMap(relevantRows))].map(samplerForHalves),
  };
}

/** The inputs of one training step. Each kind of example has a total `weight`, which its pairs share equally. */
export function buildContrastiveBatch(
  network: UnifarNetwork,
  kinds: readonly { weight: number; pairs: readonly ContrastivePair[] }[],
): Tensors {
  const pairs = kinds.flatMap((kind) => kind.pairs);
  const passageIndexer = new Indexer<Passage>();
  const targets = [...new Set(pairs.flatMap(({ target, negatives }) => [target, ...negatives]))];
  const buildMask = (predicate: (pair: ContrastivePair, text: Passage) => boolean) =>
    float32(...padRows(pairs.map((pair) => targets.map((text) => Number(predicate(pair, text))))));
  const indices = {
    queries: int32(pairs.map(({ query }) => passageIndexer.intern(query))),
    targets: int32(targets.map(passageIndexer.intern)),
  };
  // Questions have no facet labels, so only papers supervise the anchors' attention.
  const supervised = new Set(
    pairs.flatMap(({ query, target, search }) => (search?.question === undefined ? [query, target] : [target])),
  );
  return {
    ...indices,
    ...network.pack(passageIndexer.values, (passage) => supervised.has(passage)),
    ...encodeQueryTypes(
      pairs.map(({ search }) => search),
      network.options.facets,
    ),
    positive: buildMask(({ target }, text) => text === target),
    allowed: buildMask(
      ({ query, target, knownPositives }, text) =>
        text === target || (text !== query && !knownPositives.includes(text)),
    ),
    lossWeights: float32(kinds.flatMap(({ weight, pairs: { length } }) => range(length).map(() => weight / length))),
  };
}
