import {
  concat,
  dropout,
  l2Normalize,
  leakyRelu,
  logSumExp,
  segmentSum,
  softplus,
} from '../../../kernels/graph/functions.js';
import { symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { InputTypes, Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { selectByPrefix, withPrefix } from '../../../shared/objects.js';
import { bindLayers, collectParameterSpecs, type Layer, type Pass, sequential } from '../../nn/layer.js';
import { constantParameter, embedding, linear, relu } from '../../nn/layers.js';
import { pairedInfoNce } from '../../nn/losses.js';
import { floatInput, intInput } from '../step-inputs.js';
import { type GraphView, listGraphViews, type TMkrOptions } from './options.js';

const LAYERS = 2;
const SCORER_WIDTH = 32;
const SCALE = 10;
const TEMPERATURE = 0.1;
const [ENTITIES, NODES, FACTS, QUERIES, ALIGNED] = ['entities', 'nodes', 'facts', 'queries', 'aligned'].map(symbolic);

const mlp = (inputs: number, hidden: number, outputs: number) =>
  sequential({ fc1: linear(inputs, hidden), relu, fc2: linear(hidden, outputs) });

/** Our reading of T-MKR, on a reduced RE-GCN. A step sees only `entities`, of which the window's nodes are the first. */
export class TMkrNetwork {
  readonly tensors;
  readonly #layers: Record<string, Layer>;

  constructor(
    readonly options: TMkrOptions,
    sizes: { entities: number; relations: number },
  ) {
    const { width } = options;
    const squareLinear = linear(width, width, { bias: false });
    const deviation = width ** -0.5;
    this.#layers = {
      entity: embedding(sizes.entities, width, { deviation }),
      relation: embedding(2 * sizes.relations, width, { deviation }),
      'edges.scorer': mlp(3 * width, SCORER_WIDTH, 1),
      'nodes.scorer': mlp(width, SCORER_WIDTH, 1),
      ...Object.assign(
        {},
        ...range(LAYERS).map((i) => ({ [`layers.${i}.message`]: squareLinear, [`layers.${i}.self`]: squareLinear })),
      ),
      update: linear(width, width),
      gate: linear(2 * width, width),
      'decoder.fc1': linear(3 * width, 2 * width),
      'decoder.fc2': linear(2 * width, width),
    };
    const priors = { frequency: constantParameter([1], 1, 'trainable'), decay: constantParameter([1], 0, 'trainable') };
    this.tensors = {
      ...collectParameterSpecs(this.#layers),
      ...withPrefix('edges.', priors),
      ...withPrefix('nodes.', priors),
    };
  }

  get inputs(): Record<'window' | 'asking' | 'learning', InputTypes> {
    const window = {
      entities: intInput(ENTITIES),
      subjects: intInput(FACTS),
      relations: intInput(FACTS),
      objects: intInput(FACTS),
      repeats: floatInput(FACTS),
      ages: floatInput(FACTS),
      degrees: floatInput(NODES),
      idle: floatInput(NODES),
    };
    const snapshots = listGraphViews(this.options).flatMap((view) =>
      range(this.options.window).map((i) => {
        const edges = intInput(symbolic(`${view}${i + 1}`));
        return withPrefix(`${view}.${i + 1}.`, {
          facts: edges,
          from: edges,
          by: edges,
          to: edges,
          shares: floatInput(NODES, 1),
        });
      }),
    );
    const asking = Object.assign({ ...window, askers: intInput(QUERIES), asked: intInput(QUERIES) }, ...snapshots);
    return { window, asking, learning: { ...asking, answers: intInput(QUERIES), aligned: intInput(ALIGNED) } };
  }

  #applyLayer(name: string, x: Tensor, pass: Pass): Tensor {
    return bindLayers(this.#layers, pass)(name, x);
  }

  #applyDropout(x: Tensor, { seed }: Pass): Tensor {
    return seed ? dropout(x, this.options.dropout, seed) : x;
  }

  #embed({ entities }: Traced, pass: Pass) {
    const all = l2Normalize(this.#applyLayer('entity', entities, pass));
    return { all, nodes: all.gather(pass.trace.iota(NODES)), relations: l2Normalize(pass.get('relation.weight')) };
  }

  /** How much each fact of the window matters, or each node: by what it is, how common it is, and how recent. */
  importance(view: GraphView, batch: Traced, pass: Pass): Tensor {
    const { nodes, relations } = this.#embed(batch, pass);
    const triples = concat(
      [nodes.gather(batch.subjects), relations.gather(batch.relations), nodes.gather(batch.objects)],
      1,
    );
    const [features, frequency, age] =
      view === 'edges' ? [triples, batch.repeats, batch.ages] : [nodes, batch.degrees, batch.idle];
    return this.#applyLayer(`${view}.scorer`, features, pass)
      .reshape([-1])
      .add(frequency.mul(pass.get(`${view}.frequency`)))
      .sub(age.mul(softplus(pass.get(`${view}.decay`))));
  }

  /** The nodes after one view's snapshots, oldest first. Pruning has no gradient: the scorers learn through the edges' weights. */
  encode(view: GraphView, batch: Traced, pass: Pass): Tensor {
    const { nodes, relations } = this.#embed(batch, pass);
    const strength = this.importance(view, batch, pass).sigmoid();
    const weights = view === 'edges' ? strength : strength.gather(batch.subjects).mul(strength.gather(batch.objects));
    let state = nodes;
    for (let age = this.options.window; age > 0; age--) {
      const { facts, from, by, to, shares } = selectByPrefix(`${view}.${age}.`, batch);
      const weight = this.options.pruning === 'none' ? 1 : weights.gather(facts).reshape([-1, 1]);
      let x = state;
      for (const layer of range(LAYERS)) {
        const messages = segmentSum(x.gather(from).add(relations.gather(by)).mul(weight), to, NODES).mul(shares);
        const sum = this.#applyLayer(`layers.${layer}.message`, messages, pass).add(
          this.#applyLayer(`layers.${layer}.self`, x, pass),
        );
        x = leakyRelu(sum);
      }
      const update = this.#applyLayer('update', state, pass).sigmoid();
      state = l2Normalize(state.add(this.#applyDropout(x, pass).sub(state).mul(update))).where(shares, state);
    }
    return state;
  }

  /** A vector for each query, whose product with an entity's is that entity's score. */
  forecast(batch: Traced, pass: Pass) {
    const views = listGraphViews(this.options).map((view) => this.encode(view, batch, pass));
    if (views.length === 0) {
      const entities = this.#applyLayer('entity', batch.entities, pass);
      const queries = entities.gather(batch.askers).mul(this.#applyLayer('relation', batch.asked, pass));
      return { views, entities, queries: this.#applyDropout(queries, pass) };
    }
    const { all, nodes, relations } = this.#embed(batch, pass);
    const [first, second] = views;
    const gate = () =>
      this.options.merge === 'gate' ? this.#applyLayer('gate', concat(views, 1), pass).sigmoid() : 0.5;
    const merged = second ? second.add(first.sub(second).mul(gate())) : first;
    const entities = all.add(segmentSum(merged.sub(nodes), pass.trace.iota(NODES), ENTITIES));
    const subject = entities.gather(batch.askers);
    const relation = relations.gather(batch.asked);
    const hidden = this.#applyLayer('decoder.fc1', concat([subject, relation, subject.mul(relation)], 1), pass).relu();
    return {
      views,
      entities,
      queries: this.#applyLayer('decoder.fc2', this.#applyDropout(hidden, pass), pass).mul(SCALE),
    };
  }

  loss(batch: Traced, pass: Pass): Tensor {
    const { views, entities, queries } = this.forecast(batch, pass);
    const answerScores = queries.mul(entities.gather(batch.answers)).sum({ axis: 1, keepDims: true });
    const predictionLoss = logSumExp(queries.matmul(entities, { transposeB: true }))
      .sub(answerScores)
      .mean();
    if (views.length < 2 || !this.options.align) return predictionLoss;
    const [a, b] = views.map((view) => view.gather(batch.aligned));
    return predictionLoss.add(pairedInfoNce(a, b, TEMPERATURE).mul(this.options.align));
  }
}
