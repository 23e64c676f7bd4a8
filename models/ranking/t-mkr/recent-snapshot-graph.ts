import { range } from '../../../shared/math.js';
import { withPrefix } from '../../../shared/objects.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { Indexer } from '../indexer.js';
import type { GraphView, TMkrOptions } from './options.js';
import type { GraphTimeline, GraphVocabulary, Triple } from './timeline.js';

/** A fact in the window. Its subject and object are node indices. The latest snapshot has an `age` of 1. */
interface AgedTriple extends Triple {
  readonly age: number;
}

const MAX_ALIGNED = 256;

/**
 * A step cannot take an empty tensor, so an empty list gets one dummy entry. Its weight of 0 keeps it from counting.
 */
const padIfEmpty = (values: readonly number[]) => (values.length ? values : [0]);

/** The indices of the highest `fraction` of the first `size` scores, rounded up. Ties go to the lower index. */
function selectTopFraction(scores: ArrayLike<number>, size: number, fraction: number): Set<number> {
  // The 1e-9 keeps a product that is a little over a whole number, by rounding error, from being rounded up.
  const count = Math.ceil(fraction * size - 1e-9);
  const bestFirst = range(size).sort((a, b) => scores[b] - scores[a]);
  return new Set(bestFirst.slice(0, count));
}

/**
 * The graph of the last few snapshots before a step. It must not depend on the step's own facts or queries: the
 * subjects of inverse queries are the answers to forward ones.
 */
export class RecentSnapshotGraph {
  readonly facts: readonly AgedTriple[];
  /** The entity of each node. */
  readonly nodes: readonly number[];
  /** The inputs of `TMkrNetwork.importance`. */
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
    const nodeAges = this.nodes.map(() => 0);
    for (const { subject, object, age } of this.facts)
      for (const node of [subject, object]) {
        degrees[node]++;
        nodeAges[node] = age;
      }
    const column = (part: keyof AgedTriple) => padIfEmpty(this.facts.map((fact) => fact[part]));
    this.inputs = {
      subjects: int32(column('subject')),
      relations: int32(column('relation')),
      objects: int32(column('object')),
      logRepeats: float32(
        padIfEmpty(triples.map((triple) => Math.log1p(timeline.countOccurrencesBefore(triple, step)))),
      ),
      ages: float32(column('age')),
      logDegrees: float32(degrees.map(Math.log1p)),
      nodeAges: float32(nodeAges),
    };
  }

  /**
   * Prunes the window, given a score for each fact (edge view) or each node (node view). Returns the indices of the
   * facts that are kept.
   */
  selectFacts(view: GraphView, scores: ArrayLike<number>): number[] {
    const { facts, nodes } = this;
    const fraction = this.options.pruning === 'none' ? 1 : this.options[view];
    const selected = selectTopFraction(scores, view === 'edges' ? facts.length : nodes.length, fraction);
    return range(facts.length).filter((i) =>
      view === 'edges' ? selected.has(i) : selected.has(facts[i].subject) && selected.has(facts[i].object),
    );
  }

  /** The kept facts and their inverses as edge lists, one for each snapshot, under the prefix `<view>.<age>.`. */
  buildEdgeInputs(view: GraphView, selectedFacts: readonly number[]): Tensors {
    const snapshots = range(this.options.window).map((i) => {
      const snapshotFacts = selectedFacts.filter((factIndex) => this.facts[factIndex].age === i + 1);
      const edges = snapshotFacts.flatMap((factIndex) => this.vocabulary.withInverse(this.facts[factIndex]));
      const inDegrees = this.nodes.map(() => 0);
      for (const { object } of edges) inDegrees[object]++;
      return withPrefix(`${view}.${i + 1}.`, {
        facts: int32(padIfEmpty(snapshotFacts.flatMap((factIndex) => [factIndex, factIndex]))),
        sources: int32(padIfEmpty(edges.map(({ subject }) => subject))),
        relations: int32(padIfEmpty(edges.map(({ relation }) => relation))),
        targets: int32(padIfEmpty(edges.map(({ object }) => object))),
        inverseDegrees: float32(
          inDegrees.map((count) => (count ? 1 / count : 0)),
          [inDegrees.length, 1],
        ),
      });
    });
    return Object.assign({}, ...snapshots);
  }

  /**
   * Samples the nodes for the alignment loss, among those that kept an edge in every view. With fewer than two, that
   * loss is 0.
   */
  sampleAlignedNodes(selectedByView: readonly (readonly number[])[], random: SeededRandom) {
    const nodesByView = selectedByView.map(
      (factIndices) => new Set(factIndices.flatMap((i) => [this.facts[i].subject, this.facts[i].object])),
    );
    const common = range(this.nodes.length).filter((node) => nodesByView.every((nodes) => nodes.has(node)));
    return int32(padIfEmpty(random.sample(common, MAX_ALIGNED)));
  }
}
