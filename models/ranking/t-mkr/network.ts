import {
  concat,
  dropout,
  l2Normalize,
  leakyRelu,
  logSumExp,
  segmentSum,
  softplus,
} from '../../../kernels/graph/functions.js';
import { multiplyDims, symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { InputTypes, Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { selectByPrefix, withPrefix } from '../../../shared/objects.js';
import { bindLayers, collectParameterSpecs, type Layer, type Pass } from '../../nn/layer.js';
import { constantParameter, embedding, linear, mlp } from '../../nn/layers.js';
import { pairedInfoNce } from '../../nn/losses.js';
import { floatInput, intInput } from '../input-specs.js';
import { HISTORY_WIDTH } from './history-features.js';
import { type GraphView, listGraphViews, type TMkrOptions } from './options.js';

const LAYERS = 2;
const SCORER_WIDTH = 32;
const SCORE_SCALE = 10;
const ALIGN_TEMPERATURE = 0.1;
/** Added to a history count before its logarithm is taken. */
const COUNT_FLOOR = 0.02;
/** Centring those logarithms, and scaling the score that they give, makes it learn in fewer steps. */
const LOG_COUNT_CENTER = -2;
const HISTORY_SCALE = 3;
const [ENTITIES, NODES, FACTS, QUERIES, ALIGNED] = ['entities', 'nodes', 'facts', 'queries', 'aligned'].map(symbolic);
const CANDIDATES = symbolic('candidates');

const sumTerms = (terms: readonly (Tensor | undefined)[]) =>
  terms.filter((term) => term !== undefined).reduce((sum, term) => sum.add(term));

/**
 * T-MKR's network, with a reduced RE-GCN as its encoder. A step works on the subset of entities that its `entities`
 * input lists. The window's nodes come first in that list, so a node's index is also its position there.
 */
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
      ...(options.historyFeatures && { history: mlp(HISTORY_WIDTH, SCORER_WIDTH, 1) }),
    };
    const priors = { frequency: constantParameter([1], 1, 'trainable'), decay: constantParameter([1], 0, 'trainable') };
    this.tensors = {
      ...collectParameterSpecs(this.#layers),
      ...withPrefix('edges.', priors),
      ...withPrefix('nodes.', priors),
    };
  }

  /** `window` is what `importance` reads, `query` what `forecast` reads, and `training` what `loss` reads. */
  get inputs(): Record<'window' | 'query' | 'training', InputTypes> {
    const window = {
      entities: intInput(ENTITIES),
      subjects: intInput(FACTS),
      relations: intInput(FACTS),
      objects: intInput(FACTS),
      /** ln(1 + the times that the triple occurred before this step). */
      logRepeats: floatInput(FACTS),
      ages: floatInput(FACTS),
      logDegrees: floatInput(NODES),
      /** The age of each node's latest fact. */
      nodeAges: floatInput(NODES),
    };
    const snapshots = listGraphViews(this.options).flatMap((view) =>
      range(this.options.window).map((i) => {
        const edges = intInput(symbolic(`${view}${i + 1}`));
        return withPrefix(`${view}.${i + 1}.`, {
          facts: edges,
          sources: edges,
          relations: edges,
          targets: edges,
          inverseDegrees: floatInput(NODES, 1),
        });
      }),
    );
    const history = {
      counts: floatInput(CANDIDATES, HISTORY_WIDTH),
      candidateQueries: intInput(CANDIDATES),
      /** Where each candidate's score belongs in the flattened [queries, entities]. */
      candidateCells: intInput(CANDIDATES),
    };
    const query = Object.assign(
      { ...window, querySubjects: intInput(QUERIES), queryRelations: intInput(QUERIES) },
      ...snapshots,
      this.options.historyFeatures && history,
    );
    const labels = {
      answers: intInput(QUERIES),
      aligned: intInput(ALIGNED),
      ...(this.options.historyFeatures && { isAnswer: floatInput(CANDIDATES, 1) }),
    };
    return { window, query, training: { ...query, ...labels } };
  }

  #applyDropout(x: Tensor, { seed }: Pass): Tensor {
    return seed ? dropout(x, this.options.dropout, seed) : x;
  }

  #embed({ entities }: Traced, pass: Pass) {
    const all = l2Normalize(bindLayers(this.#layers, pass)('entity', entities));
    return { all, nodes: all.gather(pass.trace.iota(NODES)), relations: l2Normalize(pass.get('relation.weight')) };
  }

  /** The pruning score of each fact or node: MLP(embeddings) + a · log frequency − softplus(b) · age. */
  importance(view: GraphView, batch: Traced, pass: Pass): Tensor {
    const applyLayer = bindLayers(this.#layers, pass);
    const { nodes, relations } = this.#embed(batch, pass);
    const triples = concat(
      [nodes.gather(batch.subjects), relations.gather(batch.relations), nodes.gather(batch.objects)],
      1,
    );
    const { features, logFrequency, age } =
      view === 'edges'
        ? { features: triples, logFrequency: batch.logRepeats, age: batch.ages }
        : { features: nodes, logFrequency: batch.logDegrees, age: batch.nodeAges };
    return applyLayer(`${view}.scorer`, features)
      .reshape([-1])
      .add(logFrequency.mul(pass.get(`${view}.frequency`)))
      .sub(age.mul(softplus(pass.get(`${view}.decay`))));
  }

  /**
   * The nodes' states after one view's snapshots, oldest first. [nodes, width]
   * Pruning has no gradient, so the scorers learn by also weighting the messages on the edges that are kept.
   */
  encode(view: GraphView, batch: Traced, pass: Pass): Tensor {
    const applyLayer = bindLayers(this.#layers, pass);
    const { nodes, relations } = this.#embed(batch, pass);
    const strength = this.importance(view, batch, pass).sigmoid();
    const factWeights =
      view === 'edges' ? strength : strength.gather(batch.subjects).mul(strength.gather(batch.objects));
    let state = nodes;
    for (let age = this.options.window; age > 0; age--) {
      const edges = selectByPrefix(`${view}.${age}.`, batch);
      const edgeWeights = this.options.pruning === 'none' ? 1 : factWeights.gather(edges.facts).reshape([-1, 1]);
      let hidden = state;
      for (const layer of range(LAYERS)) {
        const messages = hidden.gather(edges.sources).add(relations.gather(edges.relations)).mul(edgeWeights);
        const meanMessage = segmentSum(messages, edges.targets, NODES).mul(edges.inverseDegrees);
        hidden = leakyRelu(
          applyLayer(`layers.${layer}.message`, meanMessage).add(applyLayer(`layers.${layer}.self`, hidden)),
        );
      }
      const updateGate = applyLayer('update', state).sigmoid();
      const updated = l2Normalize(state.add(this.#applyDropout(hidden, pass).sub(state).mul(updateGate)));
      // A node with no edge in this snapshot keeps its state.
      state = updated.where(edges.inverseDegrees, state);
    }
    return state;
  }

  /** Encodes and merges the views, and decodes a vector for each query. Its dot product with a row of `entities` is that entity's score. */
  forecast(batch: Traced, pass: Pass) {
    const applyLayer = bindLayers(this.#layers, pass);
    const views = listGraphViews(this.options).map((view) => this.encode(view, batch, pass));
    if (views.length === 0) {
      // DistMult.
      const entities = applyLayer('entity', batch.entities);
      const queries = entities.gather(batch.querySubjects).mul(applyLayer('relation', batch.queryRelations));
      return { views, entities, queries: this.#applyDropout(queries, pass) };
    }
    const { all, nodes, relations } = this.#embed(batch, pass);
    const [first, second] = views;
    const gate = () => (this.options.merge === 'gate' ? applyLayer('gate', concat(views, 1)).sigmoid() : 0.5);
    const merged = second ? second.add(first.sub(second).mul(gate())) : first;
    // Replaces the nodes' rows with their merged states. Entities outside the window keep their embeddings.
    const entities = all.add(segmentSum(merged.sub(nodes), pass.trace.iota(NODES), ENTITIES));
    const subject = entities.gather(batch.querySubjects);
    const relation = relations.gather(batch.queryRelations);
    const hidden = applyLayer('decoder.fc1', concat([subject, relation, subject.mul(relation)], 1)).relu();
    return {
      views,
      entities,
      queries: applyLayer('decoder.fc2', this.#applyDropout(hidden, pass)).mul(SCORE_SCALE),
    };
  }

  /** What its history adds to each candidate's score, over an entity that has none. [candidates, 1] */
  #scoreHistory({ counts, candidateQueries }: Traced, pass: Pass): Tensor {
    const features = counts.add(COUNT_FLOOR).log().sub(LOG_COUNT_CENTER);
    const scores = bindLayers(this.#layers, pass)('history', features).mul(HISTORY_SCALE);
    return scores.sub(scores.gather(candidateQueries));
  }

  /**
   * `scores` is [queries, entities], with the entities in `order` if that is given. `forecast` and `history` are its
   * two terms, unless the options leave one out.
   */
  score(batch: Traced, pass: Pass, order?: Tensor) {
    const { historyFeatures } = this.options;
    const forecast = historyFeatures === 'only' ? undefined : this.forecast(batch, pass);
    const history = historyFeatures ? this.#scoreHistory(batch, pass) : undefined;
    const terms = [
      forecast?.queries.matmul(order ? forecast.entities.gather(order) : forecast.entities, { transposeB: true }),
      history &&
        segmentSum(history, batch.candidateCells, multiplyDims([QUERIES, ENTITIES])).reshape([QUERIES, ENTITIES]),
    ];
    return { forecast, history, scores: sumTerms(terms) };
  }

  /** Cross-entropy of each answer among the step's entities, plus InfoNCE between a node's states in the two views. */
  loss(batch: Traced, pass: Pass): Tensor {
    const { forecast, history, scores } = this.score(batch, pass);
    // Picking these out of `scores` would take more passes over the largest tensor of the step.
    const answerScores = sumTerms([
      forecast?.queries.mul(forecast.entities.gather(batch.answers)).sum({ axis: 1, keepDims: true }),
      history && segmentSum(history.mul(batch.isAnswer), batch.candidateQueries, QUERIES),
    ]);
    const predictionLoss = logSumExp(scores).sub(answerScores).mean();
    const views = forecast?.views ?? [];
    if (views.length < 2 || !this.options.align) return predictionLoss;
    const [a, b] = views.map((view) => view.gather(batch.aligned));
    return predictionLoss.add(pairedInfoNce(a, b, ALIGN_TEMPERATURE).mul(this.options.align));
  }
}
