import { BATCH } from '../../datasets/batches.js';
import { concat, dropout, masked, oneHot, unit } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { applying, type Layer, type Pass, tensorsOf } from '../../models/layer.js';
import { embedding, filled, linear } from '../../models/layers.js';
import { floats, ints } from '../ranking/steps.js';
import type { Options } from './options.js';

const HEADS = 4;
const DROPOUT = 0.1;
const SHARPNESS = 5;
const SCALE = 10;
const ARTICLES = symbolic('articles');
const CANDIDATES = symbolic('candidates');

/** Our reading of ELStar. It has nothing of its own for any reader. */
export class Network {
  readonly tensors;
  /** A history is padded at its start, to this many clicks. */
  readonly clicks: number;
  readonly slots: number;
  readonly #layers: Record<string, Layer>;

  constructor(
    readonly options: Options,
    readonly textWidth: number,
    categories: number,
  ) {
    const { width, prototypes, longTerm, shortTerm, interests, maxInterests } = options;
    const square = linear(width, width, { bias: false });
    this.#layers = {
      article: linear(textWidth, width, { bias: false }),
      category: embedding(Math.max(1, categories), width, { deviation: 0 }),
      pool: embedding(prototypes, width),
      ...{ query: square, key: square, value: square, output: square },
      additive: linear(width, width),
      summary: linear(width, 1, { bias: false }),
      match: square,
    };
    this.tensors = { ...tensorsOf(this.#layers), scale: filled([1], SCALE, 'trainable') };
    [this.clicks, this.slots] = [Math.max(longTerm, shortTerm), interests ?? maxInterests];
  }

  /** A batch's articles stand once, and the rest refers to them by place. A category of -1 is unknown. */
  get inputs() {
    const readers = {
      texts: floats(ARTICLES, this.textWidth),
      categories: ints(ARTICLES),
      history: ints(BATCH, this.clicks),
      seen: floats(BATCH, this.clicks),
    };
    const groups = floats(BATCH, this.slots, this.options.prototypes);
    return { readers, all: { ...readers, groups, candidates: ints(BATCH, CANDIDATES) } };
  }

  #run(name: string, x: Tensor, pass: Pass): Tensor {
    return applying(this.#layers, pass)(name, x);
  }

  /** [articles, width] */
  articles({ texts, categories }: Traced<'texts' | 'categories'>, pass: Pass): Tensor {
    const table = pass.get('category.weight');
    const projected = this.#run('article', pass.seed ? dropout(texts, DROPOUT, pass.seed) : texts, pass);
    return unit(projected.add(oneHot(categories, table.shape[0]).matmul(table)));
  }

  #latest(count: number, batch: Traced, pass: Pass) {
    const [history, seen] = [batch.history, batch.seen].map((each) => each.slice(1, this.clicks - count, this.clicks));
    const any = seen.max({ axis: 1, keepDims: true });
    return { clicks: this.articles(batch, pass).gather(history), seen, any };
  }

  /** The prototypes' cosines with each other. */
  likeness(pass: Pass): Tensor {
    const pool = unit(pass.get('pool.weight'));
    return pool.matmul(pool, { transposeB: true });
  }

  /** Each prototype's share of a reader's clicks [batch, prototypes], and where those clicks pull it. With no clicks, shares are even. */
  profile(batch: Traced, pass: Pass): Traced<'mass' | 'personal'> {
    const { clicks, seen, any } = this.#latest(this.options.longTerm, batch, pass);
    const pool = unit(pass.get('pool.weight'));
    const closeness = clicks.matmul(pool, { transposeB: true }).div(this.options.temperature);
    const affinity = closeness.softmax().mul(seen.reshape([...seen.shape, 1]));
    const drawn = affinity.sum({ axis: 1 });
    const pull = affinity.matmul(clicks, { transposeA: true }).div(drawn.add(1e-6).reshape([...drawn.shape, 1]));
    return {
      mass: drawn.div(seen.sum({ axis: 1, keepDims: true }).maximum(1)).where(any, 1 / this.options.prototypes),
      personal: unit(pull.add(pool)),
    };
  }

  /** [batch, slots, width], and the weight of each. That of an empty slot is 0. */
  longTerm(batch: Traced, pass: Pass): Traced<'vectors' | 'weights'> {
    const { mass, personal } = this.profile(batch, pass);
    const shares = batch.groups.mul(mass.reshape([BATCH, 1, -1]));
    return { vectors: unit(shares.matmul(personal)), weights: shares.sum({ axis: -1 }) };
  }

  /** The same with one slot, which is empty for a reader who has no clicks. */
  shortTerm(batch: Traced, pass: Pass): Traced<'vectors' | 'weights'> {
    const { shortTerm: count, width } = this.options;
    const { clicks, seen, any } = this.#latest(count, batch, pass);
    const [queries, keys, values] = ['query', 'key', 'value'].map((name) =>
      this.#run(name, clicks, pass).reshape([BATCH, count, HEADS, -1]).transpose([0, 2, 1, 3]),
    );
    const logits = queries.matmul(keys, { transposeB: true }).mul((width / HEADS) ** -0.5);
    const mixed = masked(logits, seen.reshape([BATCH, 1, 1, count]))
      .softmax()
      .matmul(values);
    const z = clicks.add(this.#run('output', mixed.transpose([0, 2, 1, 3]).reshape(clicks.shape), pass));
    const merit = this.#run('summary', this.#run('additive', z, pass).tanh(), pass).reshape(seen.shape);
    const shares = masked(merit, seen).softmax().mul(any);
    return { vectors: unit(shares.reshape([BATCH, 1, count]).matmul(z)), weights: any };
  }

  /** Each candidate picks the interests that it is compared with. [batch, candidates] */
  scores(batch: Traced, pass: Pass): Tensor {
    const { longTerm, shortTerm, matching } = this.options;
    const kinds = [
      ...(longTerm ? [this.longTerm(batch, pass)] : []),
      ...(shortTerm ? [this.shortTerm(batch, pass)] : []),
    ];
    const vectors = concat(
      kinds.map((kind) => kind.vectors),
      1,
    );
    const weights = concat(
      kinds.map((kind) => kind.weights),
      1,
    ).reshape([BATCH, 1, -1]);
    const candidates = this.articles(batch, pass).gather(batch.candidates);
    const against = (interests: Tensor) => candidates.matmul(interests, { transposeB: true });
    const fit = against(vectors.matmul(pass.get('match.weight')))
      .mul(SHARPNESS)
      .add(weights.maximum(1e-20).log());
    const shares = masked(matching === 'target' ? fit : weights.mul(0), weights).softmax();
    return against(vectors).mul(shares).sum({ axis: -1 }).mul(pass.get('scale'));
  }

  /** The first candidate is the click. Prototypes are also kept apart. */
  loss(batch: Traced, pass: Pass): Tensor {
    const scores = this.scores(batch, pass);
    const count = this.options.prototypes;
    const first = oneHot(pass.trace.constant(0, 'int32'), scores.shape[1]);
    const crowding = this.likeness(pass)
      .square()
      .sum()
      .sub(count)
      .div(count * (count - 1));
    return scores.logSoftmax().mul(first).sum({ axis: 1 }).mean().neg().add(crowding.mul(0.1));
  }
}
