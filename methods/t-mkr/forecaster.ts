import { inOrder } from '../../datasets/batches.js';
import type { Workspace } from '../../kernels/engine.js';
import { Pass } from '../../models/layer.js';
import { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { int32, type Tensors } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { Numbering } from '../ranking/steps.js';
import type { Network } from './network.js';
import { viewsOf } from './options.js';
import type { Timeline, Triple, Vocabulary } from './timeline.js';
import { Window } from './window.js';

const NEGATIVES = 512;
/** Scores in one step, which bounds its memory. */
const MAX_SCORES = 2 ** 23;

type Query = Omit<Triple, 'object'>;

/** Puts a timeline to the network, with the weights that a workspace holds. */
export class Forecaster {
  readonly #merits;

  constructor(
    private readonly network: Network,
    private readonly workspace: Workspace,
    private readonly vocabulary: Vocabulary,
    private readonly timeline: Timeline,
  ) {
    const views = viewsOf(network.options);
    this.#merits =
      network.options.pruning === 'learned' &&
      views.length > 0 &&
      workspace.step(network.inputs.window, (batch, trace) =>
        Object.fromEntries(views.map((view) => [view, network.merit(view, batch, new Pass(trace))])),
      );
  }

  /** The history before a step, in each view. */
  async refine(step: number, random = new SeededRandom('pruning', step)) {
    const { options } = this.network;
    const window = new Window(this.timeline, step, this.vocabulary, options);
    const views = viewsOf(options);
    const merits = this.#merits && (await this.#merits({ ...window.inputs, entities: int32(window.nodes) }));
    const byChance = () => range(window.facts.length + window.nodes.length).map(() => random.uniform());
    const kept = views.map((view) => window.kept(view, merits ? merits[view].data : byChance()));
    const inputs: Tensors = Object.assign({}, window.inputs, ...views.map((view, i) => window.edges(view, kept[i])));
    const entities = new Numbering<number>();
    window.nodes.forEach(entities.of);
    return { window, kept, inputs, entities };
  }

  /** The inputs that teach these facts of a step, in both directions. The window's entities compete, beside some at random. */
  async lesson(step: number, facts: readonly Triple[], random: SeededRandom): Promise<Tensors> {
    const { window, kept, inputs, entities } = await this.refine(step, random);
    const queries = facts.flatMap((fact) => this.vocabulary.withInverse(fact));
    const [askers, answers] = (['subject', 'object'] as const).map((end) =>
      int32(queries.map((query) => entities.of(query[end]))),
    );
    for (let i = 0; i < NEGATIVES; i++) entities.of(random.below(this.vocabulary.entities.size));
    const asked = int32(queries.map(({ relation }) => relation));
    return { ...inputs, askers, asked, answers, entities: int32(entities.all), aligned: window.aligned(kept, random) };
  }

  /** Gives the function that scores every entity, in the vocabulary's order, for each query of a step. */
  scorer() {
    const { network } = this;
    const { size } = this.vocabulary.entities;
    const types = { ...network.inputs.asking, order: network.inputs.asking.entities };
    const scoring = this.workspace.step(types, (batch, trace) => {
      const { entities, queries } = network.forecast(batch, new Pass(trace));
      return { scores: queries.matmul(entities.gather(batch.order), { transposeB: true }) };
    });
    const refine = (step: number) => this.refine(step);
    return async function* <Q extends Query>(step: number, all: readonly Q[]) {
      const { window, kept, inputs, entities } = await refine(step);
      const order = range(size).map(entities.of);
      const fixed = { ...inputs, order: int32(order), entities: int32(entities.all) };
      for (const rows of inOrder(all.length, Math.ceil(MAX_SCORES / size))) {
        const askers = int32(rows.map((row) => order[all[row].subject]));
        const { scores } = await scoring({
          ...fixed,
          askers,
          asked: int32(rows.map((row) => all[row].relation)),
        } as typeof fixed);
        const shares = kept.map(({ length }) => length / window.facts.length);
        for (const [i, row] of eachRow(scores).entries()) yield { query: all[rows[i]], scores: row, kept: shares };
      }
    };
  }
}
