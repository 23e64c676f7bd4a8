import { BATCH } from '../../../datasets/symbolic-batch-size.js';
import { concat, dropout, l2Normalize, maskLogits, oneHot } from '../../../kernels/graph/functions.js';
import { symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { attention } from '../../nn/attention.js';
import { bindLayers, collectParameterSpecs, type Layer, type Pass } from '../../nn/layer.js';
import { constantParameter, embedding, linear } from '../../nn/layers.js';
import { floatInput, intInput } from '../input-specs.js';
import type { ElstarOptions } from './options.js';

const HEADS = 4;
const DROPOUT = 0.1;
const MATCH_SHARPNESS = 5;
const INITIAL_SCORE_SCALE = 10;
const DIVERSITY_WEIGHT = 0.1;
const ARTICLES = symbolic('articles');
const CANDIDATES = symbolic('candidates');

/** ELStar's network, which scores candidate articles against a user's clicks. It has no weights for any one user. */
export class ElstarNetwork {
  readonly tensors;
  /** Histories are cut, or padded at their start, to this many clicks. */
  readonly historyLength: number;
  /** The most long-term interests that a user can have. */
  readonly slots: number;
  readonly #layers: Record<string, Layer>;

  constructor(
    readonly options: ElstarOptions,
    readonly textWidth: number,
    categories: number,
  ) {
    const { width, prototypes, longTerm, shortTerm, interests, maxInterests } = options;
    const squareLinear = linear(width, width, { bias: false });
    this.#layers = {
      article: linear(textWidth, width, { bias: false }),
      category: embedding(Math.max(1, categories), width, { deviation: 0 }),
      pool: embedding(prototypes, width),
      query: squareLinear,
      key: squareLinear,
      value: squareLinear,
      output: squareLinear,
      additive: linear(width, width),
      summary: linear(width, 1, { bias: false }),
      match: squareLinear,
    };
    this.tensors = {
      ...collectParameterSpecs(this.#layers),
      scale: constantParameter([1], INITIAL_SCORE_SCALE, 'trainable'),
    };
    this.historyLength = Math.max(longTerm, shortTerm);
    this.slots = interests ?? maxInterests;
  }

  /** A batch lists each of its articles once. `history` and `candidates` are indices into that list. */
  get inputs() {
    const users = {
      texts: floatInput(ARTICLES, this.textWidth),
      /** -1 for an unknown category, which then adds nothing. */
      categories: intInput(ARTICLES),
      history: intInput(BATCH, this.historyLength),
      /** 1 for a click, and 0 for padding. */
      historyMask: floatInput(BATCH, this.historyLength),
    };
    /** 1 where a prototype belongs to an interest, as `selectInterests` decided. */
    const groups = floatInput(BATCH, this.slots, this.options.prototypes);
    return { users, all: { ...users, groups, candidates: intInput(BATCH, CANDIDATES) } };
  }

  /** unit(W · title embedding + category embedding). [articles, width] */
  encodeArticles({ texts, categories }: Traced<'texts' | 'categories'>, pass: Pass): Tensor {
    const applyLayer = bindLayers(this.#layers, pass);
    const table = pass.get('category.weight');
    const projected = applyLayer('article', pass.seed ? dropout(texts, DROPOUT, pass.seed) : texts);
    return l2Normalize(projected.add(oneHot(categories, table.shape[0]).matmul(table)));
  }

  /** The vectors of the latest `count` clicks [batch, count, width], their mask, and whether a user has any [batch, 1]. */
  #recentClicks(count: number, batch: Traced, pass: Pass) {
    const history = batch.history.slice(1, this.historyLength - count, this.historyLength);
    const mask = batch.historyMask.slice(1, this.historyLength - count, this.historyLength);
    const hasClicks = mask.max({ axis: 1, keepDims: true });
    return { clicks: this.encodeArticles(batch, pass).gather(history), mask, hasClicks };
  }

  /** The prototypes' cosines with each other. [prototypes, prototypes] */
  prototypeSimilarity(pass: Pass): Tensor {
    const prototypes = l2Normalize(pass.get('pool.weight'));
    return prototypes.matmul(prototypes, { transposeB: true });
  }

  /**
   * Assigns each click softly to the prototypes. `mass` [batch, prototypes] is each prototype's fraction of the user's clicks,
   * and is uniform if there are none. `personalized` [batch, prototypes, width] is each prototype, moved towards its clicks.
   */
  assignClicks(batch: Traced, pass: Pass): Traced<'mass' | 'personalized'> {
    const { clicks, mask, hasClicks } = this.#recentClicks(this.options.longTerm, batch, pass);
    const prototypes = l2Normalize(pass.get('pool.weight'));
    const logits = clicks.matmul(prototypes, { transposeB: true }).div(this.options.temperature);
    const affinity = logits.softmax().mul(mask.reshape([...mask.shape, 1]));
    const totalAffinity = affinity.sum({ axis: 1 });
    const clickCentroids = affinity
      .matmul(clicks, { transposeA: true })
      .div(totalAffinity.add(1e-6).reshape([...totalAffinity.shape, 1]));
    const clickCount = mask.sum({ axis: 1, keepDims: true }).maximum(1);
    return {
      mass: totalAffinity.div(clickCount).where(hasClicks, 1 / this.options.prototypes),
      personalized: l2Normalize(clickCentroids.add(prototypes)),
    };
  }

  /**
   * The long-term interests [batch, slots, width]: the mass-weighted mean direction of each group's prototypes.
   * An interest's weight is the mass of its group, and 0 for an unused slot.
   */
  longTerm(batch: Traced, pass: Pass): Traced<'vectors' | 'weights'> {
    const { mass, personalized } = this.assignClicks(batch, pass);
    const groupMass = batch.groups.mul(mass.reshape([BATCH, 1, -1]));
    return { vectors: l2Normalize(groupMass.matmul(personalized)), weights: groupMass.sum({ axis: -1 }) };
  }

  /**
   * The short-term interest [batch, 1, width]: self-attention over the latest clicks, pooled by additive attention.
   * Its weight is 1, or 0 for a user with no clicks.
   */
  shortTerm(batch: Traced, pass: Pass): Traced<'vectors' | 'weights'> {
    const { shortTerm: count, width } = this.options;
    const applyLayer = bindLayers(this.#layers, pass);
    const { clicks, mask, hasClicks } = this.#recentClicks(count, batch, pass);
    const [queries, keys, values] = ['query', 'key', 'value'].map((name) =>
      applyLayer(name, clicks).reshape([BATCH, count, HEADS, -1]).transpose([0, 2, 1, 3]),
    );
    const attended = attention(queries, keys, values, {
      scale: (width / HEADS) ** -0.5,
      mask: mask.reshape([BATCH, 1, 1, count]),
    });
    const states = clicks.add(applyLayer('output', attended.transpose([0, 2, 1, 3]).reshape(clicks.shape)));
    const poolingLogits = applyLayer('summary', applyLayer('additive', states).tanh()).reshape(mask.shape);
    const poolingWeights = maskLogits(poolingLogits, mask).softmax().mul(hasClicks);
    return { vectors: l2Normalize(poolingWeights.reshape([BATCH, 1, count]).matmul(states)), weights: hasClicks };
  }

  /** Target-aware matching: each candidate attends to the user's interests, and is scored against their mix. [batch, candidates] */
  scores(batch: Traced, pass: Pass): Tensor {
    const { longTerm, shortTerm, matching } = this.options;
    const interests: Traced<'vectors' | 'weights'>[] = [];
    if (longTerm) interests.push(this.longTerm(batch, pass));
    if (shortTerm) interests.push(this.shortTerm(batch, pass));
    const join = (part: 'vectors' | 'weights') =>
      concat(
        interests.map((interest) => interest[part]),
        1,
      );
    const vectors = join('vectors');
    const weights = join('weights').reshape([BATCH, 1, -1]);

    const candidates = this.encodeArticles(batch, pass).gather(batch.candidates);
    const dotWithCandidates = (rows: Tensor) => candidates.matmul(rows, { transposeB: true });
    const matchLogits = dotWithCandidates(vectors.matmul(pass.get('match.weight')))
      .mul(MATCH_SHARPNESS)
      .add(weights.maximum(1e-20).log());
    const mix = maskLogits(matching === 'target' ? matchLogits : weights.mul(0), weights).softmax();
    return dotWithCandidates(vectors).mul(mix).sum({ axis: -1 }).mul(pass.get('scale'));
  }

  /** Cross-entropy of the first candidate, which is the click, plus the mean squared cosine between different prototypes. */
  loss(batch: Traced, pass: Pass): Tensor {
    const scores = this.scores(batch, pass);
    const count = this.options.prototypes;
    const targetOneHot = oneHot(pass.trace.constant(0, 'int32'), scores.shape[1]);
    const similarityPenalty = this.prototypeSimilarity(pass)
      .square()
      .sum()
      .sub(count)
      .div(count * (count - 1));
    return scores
      .logSoftmax()
      .mul(targetOneHot)
      .sum({ axis: 1 })
      .mean()
      .neg()
      .add(similarityPenalty.mul(DIVERSITY_WEIGHT));
  }
}
