import { FACETS, type Search } from '../../datasets/ranking/records.js';
import { padded } from '../../models/language/packing.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { float32, int32, type Tensors } from '../../shared/tensor.js';
import { Numbering } from '../ranking/steps.js';
import type { Library } from './library.js';
import type { Network } from './network.js';
import { halvesOf, type Passage } from './passages.js';

const NEGATIVES = 3;

/** One text that should find another. */
interface Pull {
  readonly probe: Passage;
  readonly target: Passage;
  /** Texts that are no negatives for it. */
  readonly spared: readonly Passage[];
  readonly negatives: readonly Passage[];
  readonly search?: Search;
}

/** Draws one, afresh each time. */
export type Lesson = (random: SeededRandom) => Promise<Pull | undefined>;

export const howAsked = (searches: readonly (Search | undefined)[], facets: number) => ({
  asks: float32(
    searches.map((search) => Number(search?.question !== undefined)),
    [searches.length, 1],
  ),
  named: float32(
    ...padded(searches.map((search) => range(facets).map((f) => Number(facets > 1 && search?.facet === FACETS[f])))),
  ),
});

/** Pairs are papers that are known to be related, or that answer one question. Failing those, they are the halves of a paper. */
export function lessonsOf(library: Library, searches: readonly Search[]): Record<'questions' | 'pairs', Lesson[]> {
  const held = (search: Search) => [...library.gains(search).keys()].filter((row) => row >= 0);
  async function passages(rows: readonly number[]) {
    const all = [];
    for (const row of rows) all.push(await library.passage(library.papers[row]));
    return all;
  }
  const searching =
    (search: Search): Lesson =>
    async (random) => {
      const probe = await library.probe(search);
      const spared = await passages(random.shuffled(held(search)));
      const negatives = search.question === undefined ? [] : random.sample(library.lookalikes(search), NEGATIVES);
      return { probe, target: spared[0], spared, negatives: await passages(negatives), search };
    };
  const alike =
    (search: Search): Lesson =>
    async (random) => {
      const spared = await passages(random.shuffled(held(search)));
      return { probe: spared[0], target: spared[1], spared, negatives: [] };
    };
  const halving =
    (row: number): Lesson =>
    async () => {
      const [whole] = await passages([row]);
      const [probe, target] = whole.labels.length > 1 ? halvesOf(whole) : [];
      return probe && { probe, target, spared: [whole], negatives: [] };
    };

  const usable = searches.filter((search) => held(search).length > 0);
  const questions = usable.filter(({ question }) => question !== undefined);
  const pairs = [
    ...usable.filter(({ question }) => question === undefined).map(searching),
    ...questions.filter((search) => held(search).length > 1).map(alike),
  ];
  return {
    questions: questions.map(searching),
    pairs: pairs.length ? pairs : [...new Set(questions.flatMap(held))].map(halving),
  };
}

/** The inputs of one step. Each kind of pull has its weight, which those of that kind share. */
export function batchOf(network: Network, kinds: readonly { weight: number; pulls: readonly Pull[] }[]): Tensors {
  const pulls = kinds.flatMap((kind) => kind.pulls);
  const texts = new Numbering<Passage>();
  const targets = [...new Set(pulls.flatMap(({ target, negatives }) => [target, ...negatives]))];
  const marking = (marks: (pull: Pull, text: Passage) => boolean) =>
    float32(...padded(pulls.map((pull) => targets.map((text) => Number(marks(pull, text))))));
  const places = { probes: int32(pulls.map(({ probe }) => texts.of(probe))), targets: int32(targets.map(texts.of)) };
  const taught = new Set(
    pulls.flatMap(({ probe, target, search }) => (search?.question === undefined ? [probe, target] : [target])),
  );
  return {
    ...places,
    ...network.pack(texts.all, (passage) => taught.has(passage)),
    ...howAsked(
      pulls.map(({ search }) => search),
      network.options.facets,
    ),
    positive: marking(({ target }, text) => text === target),
    allowed: marking(
      ({ probe, target, spared }, text) => text === target || (text !== probe && !spared.includes(text)),
    ),
    share: float32(kinds.flatMap(({ weight, pulls: { length } }) => range(length).map(() => weight / length))),
  };
}
