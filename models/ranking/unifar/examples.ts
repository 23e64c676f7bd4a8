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

/** One text that should find another. */
interface ContrastivePair {
  readonly probe: Passage;
  readonly target: Passage;
  /** Texts that are no negatives for it. */
  readonly spared: readonly Passage[];
  readonly negatives: readonly Passage[];
  readonly search?: Search;
}

/** Draws one, afresh each time. */
export type PairSampler = (random: SeededRandom) => Promise<ContrastivePair | undefined>;

export const encodeQueryTypes = (searches: readonly (Search | undefined)[], facets: number) => ({
  asks: float32(
    searches.map((search) => Number(search?.question !== undefined)),
    [searches.length, 1],
  ),
  named: float32(
    ...padRows(searches.map((search) => range(facets).map((f) => Number(facets > 1 && search?.facet === FACETS[f])))),
  ),
});

/** Pairs are papers that are known to be related, or that answer one question. Failing those, they are the halves of a paper. */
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
      const probe = await corpus.encodeQuery(search);
      const spared = await encodeRows(random.shuffled(relevantRows(search)));
      const negatives = search.question === undefined ? [] : random.sample(corpus.hardNegatives(search), NEGATIVES);
      return { probe, target: spared[0], spared, negatives: await encodeRows(negatives), search };
    };
  const samplerForCoRelevant =
    (search: Search): PairSampler =>
    async (random) => {
      const spared = await encodeRows(random.shuffled(relevantRows(search)));
      return { probe: spared[0], target: spared[1], spared, negatives: [] };
    };
  const samplerForHalves =
    (row: number): PairSampler =>
    async () => {
      const [passage] = await encodeRows([row]);
      const [probe, target] = passage.labels.length > 1 ? splitPassage(passage) : [];
      return probe && { probe, target, spared: [passage], negatives: [] };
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

/** The inputs of one step. Each kind of pull has its weight, which those of that kind share. */
export function buildContrastiveBatch(
  network: UnifarNetwork,
  kinds: readonly { weight: number; pulls: readonly ContrastivePair[] }[],
): Tensors {
  const pairs = kinds.flatMap((kind) => kind.pulls);
  const passageIndexer = new Indexer<Passage>();
  const targets = [...new Set(pairs.flatMap(({ target, negatives }) => [target, ...negatives]))];
  const buildMask = (predicate: (pair: ContrastivePair, text: Passage) => boolean) =>
    float32(...padRows(pairs.map((pair) => targets.map((text) => Number(predicate(pair, text))))));
  const indices = {
    probes: int32(pairs.map(({ probe }) => passageIndexer.intern(probe))),
    targets: int32(targets.map(passageIndexer.intern)),
  };
  const supervised = new Set(
    pairs.flatMap(({ probe, target, search }) => (search?.question === undefined ? [probe, target] : [target])),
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
      ({ probe, target, spared }, text) => text === target || (text !== probe && !spared.includes(text)),
    ),
    share: float32(kinds.flatMap(({ weight, pulls: { length } }) => range(length).map(() => weight / length))),
  };
}
