import type { Workspace } from '../../../kernels/engine.js';
import { range } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { Pass } from '../../nn/layer.js';
import { inBatches } from '../in-batches.js';
import { Indexer } from '../indexer.js';
import { type CandidateRows, HistoryCounter } from './history-features.js';
import { HistoryIndex } from './history-index.js';
import type { TMkrNetwork } from './network.js';
import { listGraphViews } from './options.js';
import { RecentSnapshotGraph } from './recent-snapshot-graph.js';
import type { GraphTimeline, GraphVocabulary, LinkQuery, Triple } from './timeline.js';

/** The draws of a job that does not set `negatives`. */
const NEGATIVES = 512;
/** The most scores that one step computes, which bounds its memory. */
const MAX_SCORES = 2 ** 23;

const indexHistory = memoize((timeline: GraphTimeline) => new HistoryIndex(timeline));

/** `columns` is the number of entities that are scored, and the candidates' `entities` are positions among those. */
const buildHistoryInputs = ({ counts, queries, entities }: CandidateRows, columns: number) => ({
  counts,
  candidateQueries: int32(queries),
  candidateCells: int32(queries.map((query, row) => query * columns + entities[row])),
});

/** Builds the network's inputs from a timeline, and scores queries, with the weights that a workspace holds. */
export class LinkForecaster {
  readonly #importanceStep;

  constructor(
    private readonly network: TMkrNetwork,
    private readonly workspace: Workspace,
    private readonly vocabulary: GraphVocabulary,
    private readonly timeline: GraphTimeline,
  ) {
    const views = listGraphViews(network.options);
    this.#importanceStep =
      network.options.pruning === 'learned' &&
      views.length > 0 &&
      workspace.step(network.inputs.window, (batch, trace) =>
        Object.fromEntries(views.map((view) => [view, network.importance(view, batch, new Pass(trace))])),
      );
  }

  /**
   * Prunes the window before `step` in each view. `kept` lists each view's facts, and `entities` starts with the
   * window's nodes. `random` is used only by the ablation that prunes at random.
   */
  async pruneHistory(step: number, random = new SeededRandom('pruning', step)) {
    const { options } = this.network;
    const window = new RecentSnapshotGraph(this.timeline, step, this.vocabulary, options);
    const views = listGraphViews(options);
    const importance =
      this.#importanceStep && (await this.#importanceStep({ ...window.inputs, entities: int32(window.nodes) }));
    const randomScores = () => range(window.facts.length + window.nodes.length).map(() => random.uniform());
    const kept = views.map((view) => window.selectFacts(view, importance ? importance[view].data : randomScores()));
    const inputs: Tensors = Object.assign(
      {},
      window.inputs,
      ...views.map((view, i) => window.buildEdgeInputs(view, kept[i])),
    );
    const entities = new Indexer<number>();
    window.nodes.forEach(entities.intern);
    return { window, kept, inputs, entities };
  }

  /**
   * A training batch for some facts of one step, asked in both directions. Unless the softmax is full, the negatives are
   * the window's entities, the other queries' entities, the candidates that have a history, and a uniform sample.
   */
  async buildTrainingBatch(step: number, facts: readonly Triple[], random: SeededRandom): Promise<Tensors> {
    const { window, kept, inputs, entities } = await this.pruneHistory(step, random);
    const queries = facts.flatMap((fact) => this.vocabulary.withInverse(fact));
    const querySubjects = int32(queries.map(({ subject }) => entities.intern(subject)));
    const answers = int32(queries.map(({ object }) => entities.intern(object)));
    this.#drawNegatives(random).forEach(entities.intern);
    const candidates = this.#countHistory(step)?.countCandidates(queries);
    const isAnswer = candidates?.entities.map((entity, row) =>
      Number(entity === queries[candidates.queries[row]].object),
    );
    return {
      ...inputs,
      ...(candidates &&
        buildHistoryInputs(
          { ...candidates, entities: candidates.entities.map(entities.intern) },
          entities.values.length,
        )),
      ...(isAnswer && { isAnswer: float32(isAnswer, [isAnswer.length, 1]) }),
      querySubjects,
      queryRelations: int32(queries.map(({ relation }) => relation)),
      answers,
      entities: int32(entities.values),
      aligned: window.sampleAlignedNodes(kept, random),
    };
  }

  #drawNegatives(random: SeededRandom): number[] {
    const { size } = this.vocabulary.entities;
    const { negatives } = this.network.options;
    if (negatives !== undefined && negatives >= size) return range(size);
    return range(negatives ?? NEGATIVES).map(() => random.below(size));
  }

  #countHistory(step: number): HistoryCounter | undefined {
    return this.network.options.historyFeatures ? new HistoryCounter(indexHistory(this.timeline), step) : undefined;
  }

  /** Returns a function that yields, for each query of a step, the scores of all entities in the vocabulary's order. */
  createScorer() {
    const { network } = this;
    const { size } = this.vocabulary.entities;
    const types = { ...network.inputs.query, order: network.inputs.query.entities };
    const scoreStep = this.workspace.step(types, (batch, trace) => ({
      scores: network.score(batch, new Pass(trace), batch.order).scores,
    }));
    const countHistory = (step: number) => this.#countHistory(step);
    const pruneHistory = (step: number) => this.pruneHistory(step);
    return async function* <Q extends LinkQuery>(step: number, stepQueries: readonly Q[]) {
      const { window, kept, inputs, entities } = await pruneHistory(step);
      const order = range(size).map(entities.intern);
      const sharedInputs = { ...inputs, order: int32(order), entities: int32(entities.values) };
      const keptFractions = kept.map(({ length }) => length / window.facts.length);
      const history = countHistory(step);
      for (const queries of inBatches(stepQueries, Math.ceil(MAX_SCORES / size))) {
        const { scores } = await scoreStep({
          ...sharedInputs,
          ...(history && buildHistoryInputs(history.countCandidates(queries), size)),
          querySubjects: int32(queries.map(({ subject }) => order[subject])),
          queryRelations: int32(queries.map(({ relation }) => relation)),
        } as typeof sharedInputs);
        for (const [i, row] of rowViews(scores).entries()) yield { query: queries[i], scores: row, keptFractions };
      }
    };
  }
}
