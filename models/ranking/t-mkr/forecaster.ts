import { sequentialBatches } from '../../../datasets/batches.js';
import type { Workspace } from '../../../kernels/engine.js';
import { range } from '../../../shared/math.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import { int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { Pass } from '../../nn/layer.js';
import { Indexer } from '../indexer.js';
import { HistoryWindow } from './history-window.js';
import type { TMkrNetwork } from './network.js';
import { listGraphViews } from './options.js';
import type { GraphTimeline, GraphVocabulary, Triple } from './timeline.js';

const NEGATIVES = 512;
/** Scores in one step, which bounds its memory. */
const MAX_SCORES = 2 ** 23;

type LinkQuery = Omit<Triple, 'object'>;

/** Puts a timeline to the network, with the weights that a workspace holds. */
export class Forecaster {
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

  /** The history before a step, in each view. */
  async refine(step: number, random = new SeededRandom('pruning', step)) {
    const { options } = this.network;
    const window = new HistoryWindow(this.timeline, step, this.vocabulary, options);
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

  /** The inputs that teach these facts of a step, in both directions. The window's entities compete, beside some at random. */
  async buildTrainingBatch(step: number, facts: readonly Triple[], random: SeededRandom): Promise<Tensors> {
    const { window, kept, inputs, entities } = await this.refine(step, random);
    const queries = facts.flatMap((fact) => this.vocabulary.withInverse(fact));
    const [askers, answers] = (['subject', 'object'] as const).map((end) =>
      int32(queries.map((query) => entities.intern(query[end]))),
    );
    for (let i = 0; i < NEGATIVES; i++) entities.intern(random.below(this.vocabulary.entities.size));
    const asked = int32(queries.map(({ relation }) => relation));
    return {
      ...inputs,
      askers,
      asked,
      answers,
      entities: int32(entities.values),
      aligned: window.sampleAlignedNodes(kept, random),
    };
  }

  /** Gives the function that scores every entity, in the vocabulary's order, for each query of a step. */
  createScorer() {
    const { network } = this;
    const { size } = this.vocabulary.entities;
    const types = { ...network.inputs.asking, order: network.inputs.asking.entities };
    const scoreStep = this.workspace.step(types, (batch, trace) => {
      const { entities, queries } = network.forecast(batch, new Pass(trace));
      return { scores: queries.matmul(entities.gather(batch.order), { transposeB: true }) };
    });
    const refine = (step: number) => this.refine(step);
    return async function* <Q extends LinkQuery>(step: number, stepQueries: readonly Q[]) {
      const { window, kept, inputs, entities } = await refine(step);
      const order = range(size).map(entities.intern);
      const sharedInputs = { ...inputs, order: int32(order), entities: int32(entities.values) };
      for (const rows of sequentialBatches(stepQueries.length, Math.ceil(MAX_SCORES / size))) {
        const askers = int32(rows.map((row) => order[stepQueries[row].subject]));
        const { scores } = await scoreStep({
          ...sharedInputs,
          askers,
          asked: int32(rows.map((row) => stepQueries[row].relation)),
        } as typeof sharedInputs);
        const keptFractions = kept.map(({ length }) => length / window.facts.length);
        for (const [i, row] of rowViews(scores).entries())
          yield { query: stepQueries[rows[i]], scores: row, kept: keptFractions };
      }
    };
  }
}
