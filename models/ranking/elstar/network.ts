import { BATCH } from '../../../datasets/batch-axis.js';
import { concat, dropout, l2Normalize, maskLogits, oneHot } from '../../../kernels/graph/functions.js';
import { symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { bindLayers, collectParameterSpecs, type Layer, type Pass } from '../../nn/layer.js';
import { constantParameter, embedding, linear } from '../../nn/layers.js';
import { floatInput, intInput } from '../step-inputs.js';
import type { ElstarOptions } from './options.js';

const HEADS = 4;
const DROPOUT = 0.1;
const SHARPNESS = 5;
const SCALE = 10;
const ARTICLES = symbolic('articles');
const CANDIDATES = symbolic('candidates');

/** Our reading of ELStar. It has nothing of its own for any reader. */
export class ElstarNetwork {
  readonly tensors;
  /** A history is padded at its start, to this many clicks. */
  readonly historyLength: number;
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
    this.tensors = { ...collectParameterSpecs(this.#layers), scale: constantParameter([1], SCALE, 'trainable') };
    this.historyLength = Math.max(longTerm, shortTerm);
    this.slots = interests ?? maxInterests;
  }

  /** A batch's articles stand once, and the rest refers to them by place. A category of -1 is unknown. */
  get inputs() {
    const readers = {
      texts: floatInput(ARTICLES, this.textWidth),
      categories: intInput(ARTICLES),
      history: intInput(BATCH, this.historyLength),
      seen: floatInput(BATCH, this.historyLength),
    };
    const groups = floatInput(BATCH, this.slots, this.options.prototypes);
    return { readers, all: { ...readers, groups, candidates: intInput(BATCH, CANDIDATES) } };
  }

  #applyLayer(name: string, x: Tensor, pass: Pass): Tensor {
    return bindLayers(this.#layers, pass)(name, x);
  }

  /** [articles, width] */
  encodeArticles({ texts, categories }: Traced<'texts' | 'categories'>, pass: Pass): Tensor {
    const table = pass.get('category.weight');
    const projected = this.#applyLayer('article', pass.seed ? dropout(texts, DROPOUT, pass.seed) : texts, pass);
    return l2Normalize(projected.add(oneHot(categories, table.shape[0]).matmul(table)));
  }

  #recentClicks(count: number, batch: Traced, pass: Pass) {
    const [history, seen] = [batch.history, batch.seen].map((tensor) =>
      tensor.slice(1, this.historyLength - count, this.historyLength),
    );
    const any = seen.max({ axis: 1, keepDims: true });
    return { clicks: this.encodeArticles(batch, pass).gather(history), seen, any };
  }

  /** The prototypes' cosines with each other. */
  prototypeSimilarity(pass: Pass): Tensor {
    const prototypeVectors = l2Normalize(pass.get('pool.weight'));
    return prototypeVectors.matmul(prototypeVectors, { transposeB: true });
  }

  /** Each prototype's share of a reader's clicks [batch, prototypes], and where those clicks pull it. With no clicks, shares are even. */
  profile(batch: Traced, pass: Pass): Traced<'mass' | 'personal'> {
    const { clicks, seen, any } = this.#recentClicks(this.options.longTerm, batch, pass);
    const prototypeVectors = l2Normalize(pass.get('pool.weight'));
    const logits = clicks.matmul(prototypeVectors, { transposeB: true }).div(this.options.temperature);
    const affinity = logits.softmax().mul(seen.reshape([...seen.shape, 1]));
    const totalAffinity = affinity.sum({ axis: 1 });
    const clickCentroids = affinity
      .matmul(clicks, { transposeA: true })
      .div(totalAffinity.add(1e-6).reshape([...totalAffinity.shape, 1]));
    return {
      mass: totalAffinity.div(seen.sum({ axis: 1, keepDims: true }).maximum(1)).where(any, 1 / this.options.prototypes),
      personal: l2Normalize(clickCentroids.add(prototypeVectors)),
    };
  }

  /** [batch, slots, width], and the weight of each. That of an empty slot is 0. */
  longTerm(batch: Traced, pass: Pass): Traced<'vectors' | 'weights'> {
    const { mass, personal } = this.profile(batch, pass);
    const slotWeights = batch.groups.mul(mass.reshape([BATCH, 1, -1]));
    return { vectors: l2Normalize(slotWeights.matmul(personal)), weights: slotWeights.sum({ axis: -1 }) };
  }

  /** The same with one slot, which is empty for a reader who has no clicks. */
  shortTerm(batch: Traced, pass: Pass): Traced<'vectors' | 'weights'> {
    const { shortTerm: count, width } = this.options;
    const { clicks, seen, any } = this.#recentClicks(count, batch, pass);
    const [queries, keys, values] = ['query', 'key', 'value'].map((name) =>
      this.#applyLayer(name, clicks, pass).reshape([BATCH, count, HEADS, -1]).transpose([0, 2, 1, 3]),
    );
    const logits = queries.matmul(keys, { transposeB: true }).mul((width / HEADS) ** -0.5);
    const attended = maskLogits(logits, seen.reshape([BATCH, 1, 1, count]))
      .softmax()
      .matmul(values);
    const z = clicks.add(this.#applyLayer('output', attended.transpose([0, 2, 1, 3]).reshape(clicks.shape), pass));
    const attentionLogits = this.#applyLayer('summary', this.#applyLayer('additive', z, pass).tanh(), pass).reshape(
      seen.shape,
    );
    const attentionWeights = maskLogits(attentionLogits, seen).softmax().mul(any);
    return { vectors: l2Normalize(attentionWeights.reshape([BATCH, 1, count]).matmul(z)), weights: any };
  }

  /** Each candidate picks the interests that it is compared with. [batch, candidates] */
  scores(batch: Traced, pass: Pass): Tensor {
    const { longTerm, shortTerm, matching } = this.options;
    const interestSets = [
      ...(longTerm ? [this.longTerm(batch, pass)] : []),
      ...(shortTerm ? [this.shortTerm(batch, pass)] : []),
    ];
    const vectors = concat(
      interestSets.map((interestSet) => interestSet.vectors),
      1,
    );
    const weights = concat(
      interestSets.map((interestSet) => interestSet.weights),
      1,
    ).reshape([BATCH, 1, -1]);
    const candidates = this.encodeArticles(batch, pass).gather(batch.candidates);
    const dotWithCandidates = (interests: Tensor) => candidates.matmul(interests, { transposeB: true });
    const matchLogits = dotWithCandidates(vectors.matmul(pass.get('match.weight')))
      .mul(SHARPNESS)
      .add(weights.maximum(1e-20).log());
    const interestWeights = maskLogits(matching === 'target' ? matchLogits : weights.mul(0), weights).softmax();
    return dotWithCandidates(vectors).mul(interestWeights).sum({ axis: -1 }).mul(pass.get('scale'));
  }

  /** The first candidate is the click. Prototypes are also kept apart. */
  loss(batch: Traced, pass: Pass): Tensor {
    const scores = this.scores(batch, pass);
    const count = this.options.prototypes;
    const targetOneHot = oneHot(pass.trace.constant(0, 'int32'), scores.shape[1]);
    const similarityPenalty = this.prototypeSimilarity(pass)
      .square()
      .sum()
      .sub(count)
      .div(count * (count - 1));
    return scores.logSoftmax().mul(targetOneHot).sum({ axis: 1 }).mean().neg().add(similarityPenalty.mul(0.1));
  }
}
