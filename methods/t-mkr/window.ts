import type { SeededRandom } from '../../shared/random.js';
import { range, withPrefix } from '../../shared/records.js';
import { float32, int32, type Tensors } from '../../shared/tensor.js';
import { Numbering } from '../ranking/steps.js';
import type { Options, View } from './options.js';
import type { Timeline, Triple, Vocabulary } from './timeline.js';

/** A fact of the window. Its ends are numbers of nodes, and an `age` of 1 is the latest snapshot's. */
interface Dated extends Triple {
  readonly age: number;
}

const MAX_ALIGNED = 256;

/** No step takes an empty input, so an empty list gets one 0, which a weight of 0 then undoes. */
const filledOut = (values: readonly number[]) => (values.length ? values : [0]);

/** The places of the highest scores. Of equals, the lower. */
const highest = (scores: ArrayLike<number>, size: number, share: number) =>
  // 0.7 * 10 is a little over 7.
  new Set(
    range(size)
      .sort((a, b) => scores[b] - scores[a])
      .slice(0, Math.ceil(share * size - 1e-9)),
  );

/** The snapshots before a step. Nothing in it depends on the step's own facts, or on what is asked. */
export class Window {
  readonly facts: readonly Dated[];
  /** The entity of each node. */
  readonly nodes: readonly number[];
  /** What the scorers read. */
  readonly inputs: Tensors;

  constructor(
    timeline: Timeline,
    step: number,
    private readonly vocabulary: Vocabulary,
    private readonly options: Options,
  ) {
    const first = Math.max(0, step - options.window);
    const triples = timeline.snapshots
      .slice(first, step)
      .flatMap((all, i) => all.map((triple) => ({ ...triple, age: step - first - i })));
    const nodes = new Numbering<number>();
    this.facts = triples.map((fact) => ({ ...fact, subject: nodes.of(fact.subject), object: nodes.of(fact.object) }));
    this.nodes = filledOut(nodes.all);
    const degrees = this.nodes.map(() => 0);
    const idle = this.nodes.map(() => 0);
    for (const { subject, object, age } of this.facts)
      for (const node of [subject, object]) [degrees[node], idle[node]] = [degrees[node] + 1, age];
    const column = (part: keyof Dated) => filledOut(this.facts.map((fact) => fact[part]));
    this.inputs = {
      subjects: int32(column('subject')),
      relations: int32(column('relation')),
      objects: int32(column('object')),
      repeats: float32(filledOut(triples.map((triple) => Math.log1p(timeline.timesBefore(triple, step))))),
      ages: float32(column('age')),
      degrees: float32(degrees.map(Math.log1p)),
      idle: float32(idle),
    };
  }

  /** The places of the facts that a view keeps, given a score for each fact, or for each node. */
  kept(view: View, scores: ArrayLike<number>): number[] {
    const { facts, nodes } = this;
    const share = this.options.pruning === 'none' ? 1 : this.options[view];
    const best = highest(scores, view === 'edges' ? facts.length : nodes.length, share);
    return range(facts.length).filter((i) =>
      view === 'edges' ? best.has(i) : best.has(facts[i].subject) && best.has(facts[i].object),
    );
  }

  /** Those facts and their inverses, as the encoder reads them: under the view's name and each snapshot's age. */
  edges(view: View, kept: readonly number[]): Tensors {
    const snapshots = range(this.options.window).map((i) => {
      const own = kept.filter((place) => this.facts[place].age === i + 1);
      const edges = own.flatMap((place) => this.vocabulary.withInverse(this.facts[place]));
      const arriving = this.nodes.map(() => 0);
      for (const { object } of edges) arriving[object]++;
      return withPrefix(`${view}.${i + 1}.`, {
        facts: int32(filledOut(own.flatMap((place) => [place, place]))),
        from: int32(filledOut(edges.map(({ subject }) => subject))),
        by: int32(filledOut(edges.map(({ relation }) => relation))),
        to: int32(filledOut(edges.map(({ object }) => object))),
        shares: float32(
          arriving.map((count) => (count ? 1 / count : 0)),
          [arriving.length, 1],
        ),
      });
    });
    return Object.assign({}, ...snapshots);
  }

  /** Some of the nodes that have an edge in every view. One alone gives a loss of 0. */
  aligned(kept: readonly (readonly number[])[], random: SeededRandom) {
    const reached = kept.map((places) => new Set(places.flatMap((i) => [this.facts[i].subject, this.facts[i].object])));
    const common = range(this.nodes.length).filter((node) => reached.every((nodes) => nodes.has(node)));
    return int32(filledOut(random.sample(common, MAX_ALIGNED)));
  }
}
