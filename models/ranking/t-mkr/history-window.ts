import { range } from '../../../shared/math.js';
import { withPrefix } from '../../../shared/objects.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { Indexer } from '../indexer.js';
import type { GraphView, TMkrOptions } from './options.js';
import type { GraphTimeline, GraphVocabulary, Triple } from './timeline.js';

/** A fact of the window. Its ends are numbers of nodes, and an `age` of 1 is the latest snapshot's. */
interface AgedTriple extends Triple {
  readonly age: number;
}

const MAX_ALIGNED = 256;

/** No step takes an empty input, so an empty list gets one 0, which a weight of 0 then undoes. */
const padIfEmpty = (values: readonly number[]) => (values.length ? values : [0]);

/** The places of the highest scores. Of equals, the lower. */
const selectTopFraction = (scores: ArrayLike<number>, size: number, fraction: number) =>
  // 0.7 * 10 is a little over 7.
  new Set(
    range(size)
      .sort((a, b) => scores[b] - scores[a])
      .slice(0, Math.ceil(fraction * size - 1e-9)),
  );

/** The snapshots before a step. Nothing in it depends on the step's own facts, or on what is asked. */
export class HistoryWindow {
  readonly facts: readonly AgedTriple[];
  /** The entity of each node. */
  readonly nodes: readonly number[];
  /** What the scorers read. */
  readonly inputs: Tensors;

  constructor(
    timeline: GraphTimeline,
    step: number,
    private readonly vocabulary: GraphVocabulary,
    private readonly options: TMkrOptions,
  ) {
    const first = Math.max(0, step - options.window);
    const triples = timeline.snapshots
      .slice(first, step)
      .flatMap((snapshot, i) => snapshot.map((triple) => ({ ...triple, age: step - first - i })));
    const nodes = new Indexer<number>();
    this.facts = triples.map((fact) => ({
      ...fact,
      subject: nodes.intern(fact.subject),
      object: nodes.intern(fact.object),
    }));
    this.nodes = padIfEmpty(nodes.values);
    const degrees = this.nodes.map(() => 0);
    const idle = this.nodes.map(() => 0);
    for (const { subject, object, age } of this.facts)
      for (const node of [subject, object]) {
        degrees[node] = degrees[node] + 1;
        idle[node] = age;
      }
    const column = (part: keyof AgedTriple) => padIfEmpty(this.facts.map((fact) => fact[part]));
    this.inputs = {
      subjects: int32(column('subject')),
      relations: int32(column('relation')),
      objects: int32(column('object')),
      repeats: float32(padIfEmpty(triples.map((triple) => Math.log1p(timeline.countOccurrencesBefore(triple, step))))),
      ages: float32(column('age')),
      degrees: float32(degrees.map(Math.log1p)),
      idle: float32(idle),
    };
  }

  /** The places of the facts that a view keeps, given a score for each fact, or for each node. */
  selectFacts(view: GraphView, scores: ArrayLike<number>): number[] {
    const { facts, nodes } = this;
    const fraction = this.options.pruning === 'none' ? 1 : this.options[view];
    const selected = selectTopFraction(scores, view === 'edges' ? facts.length : nodes.length, fraction);
    return range(facts.length).filter((i) =>
      view === 'edges' ? selected.has(i) : selected.has(facts[i].subject) && selected.has(facts[i].object),
    );
  }

  /** Those facts and their inverses, as the encoder reads them: under the view's name and each snapshot's age. */
  buildEdgeInputs(view: GraphView, selectedFacts: readonly number[]): Tensors {
    const snapshots = range(this.options.window).map((i) => {
      const snapshotFacts = selectedFacts.filter((factIndex) => this.facts[factIndex].age === i + 1);
      const edges = snapshotFacts.flatMap((factIndex) => this.vocabulary.withInverse(this.facts[factIndex]));
      const inDegrees = this.nodes.map(() => 0);
      for (const { object } of edges) inDegrees[object]++;
      return withPrefix(`${view}.${i + 1}.`, {
        facts: int32(padIfEmpty(snapshotFacts.flatMap((factIndex) => [factIndex, factIndex]))),
        from: int32(padIfEmpty(edges.map(({ subject }) => subject))),
        by: int32(padIfEmpty(edges.map(({ relation }) => relation))),
        to: int32(padIfEmpty(edges.map(({ object }) => object))),
        shares: float32(
          inDegrees.map((count) => (count ? 1 / count : 0)),
          [inDegrees.length, 1],
        ),
      });
    });
    return Object.assign({}, ...snapshots);
  }

  /** Some of the nodes that have an edge in every view. One alone gives a loss of 0. */
  sampleAlignedNodes(selectedByView: readonly (readonly number[])[], random: SeededRandom) {
    const nodesByView = selectedByView.map(
      (factIndices) => new Set(factIndices.flatMap((i) => [this.facts[i].subject, this.facts[i].object])),
    );
    const common = range(this.nodes.length).filter((node) => nodesByView.every((nodes) => nodes.has(node)));
    return int32(padIfEmpty(random.sample(common, MAX_ALIGNED)));
  }
}
