import { concat, oneHot } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { applying, type Layer, type ParameterSpecs, type Pass, sequential, tensorsOf } from '../../models/layer.js';
import { dropout, embedding, layerNorm, linear } from '../../models/layers.js';
import { range } from '../../shared/records.js';
import { mlp, quantise, rowErrors, sumOf } from '../generative/quantiser.js';
import type { Options } from './options.js';

export const TOKENIZER = 'tokenizer';
export const CODEBOOKS = 'tokenizer.codebooks.weight';
const TEMPERATURE = 0.3;
const MIN_RELIABILITY = 0.05;
const DROPOUT = 0.1;

const logOf = (shares: Tensor) => shares.maximum(1e-9).log();
const entropyOf = (shares: Tensor) => shares.mul(logOf(shares)).sum({ axis: -1 }).neg();

/** The Jensen-Shannon divergence, along the last axis. */
export const divergence = (p: Tensor, q: Tensor) =>
  entropyOf(p.add(q).div(2)).sub(entropyOf(p).add(entropyOf(q)).div(2));

/** The share [batch, 1] of each view in a pair, from its soft assignments [batch, levels, codes]: a surer view has more. */
export function viewShares(assignments: readonly Tensor[]): Tensor[] {
  const reliabilities = assignments.map((each) => {
    const doubt = entropyOf(each)
      .mean({ axis: 1, keepDims: true })
      .div(Math.log(each.shape[2] as number));
    return doubt.neg().add(1).maximum(MIN_RELIABILITY).add(1e-6);
  });
  return reliabilities.map((each) => each.div(sumOf(reliabilities)));
}

/** A pre-norm transformer on one token, whose attention comes down to its value and output maps. */
function trunk(width: number, layers: number): Layer {
  const residual = (inner: Layer): Layer => {
    const branch = sequential({ norm: layerNorm(width), inner, dropout: dropout(DROPOUT) });
    return { tensors: branch.tensors, forward: (x, pass) => x.add(branch.forward(x, pass)) };
  };
  const attention = sequential({ value: linear(width, width), output: linear(width, width) });
  const block = sequential({ attention: residual(attention), feedForward: residual(mlp(width, 4 * width, width)) });
  return sequential(Object.fromEntries(range(layers).map((layer) => [layer, block])));
}

/** One network and one set of codebooks for two views. A batch has the features `view0` and `view1`, and `has` [batch, 2]. */
export class Tokenizer {
  readonly tensors: ParameterSpecs;
  readonly #layers: Record<string, Layer>;

  constructor(
    private readonly options: Options,
    widths: readonly number[],
  ) {
    const { width, layers } = options.tokenizer;
    const own = widths.map((features, view) => ({
      [`view${view}.input`]: mlp(features, width, width),
      [`view${view}.decoder`]: mlp(width, width, features),
    }));
    this.#layers = Object.assign(
      { trunk: trunk(width, layers), codebooks: embedding(options.levels * options.codes, width) },
      ...own,
    );
    this.tensors = tensorsOf({ [TOKENIZER]: { tensors: tensorsOf(this.#layers) } });
  }

  #quantise(vectors: Tensor, pass: Pass) {
    const { nearness, codes, ...rest } = quantise(vectors, pass.get(CODEBOOKS), this.options);
    const byLevel = (parts: Tensor[]) =>
      concat(
        parts.map((part) => part.reshape([vectors.shape[0], 1, -1])),
        1,
      );
    return { ...rest, vectors, codes: byLevel(codes), soft: byLevel(nearness).div(TEMPERATURE).softmax() };
  }

  /** Each view on its own, and the `item` as a whole. Nothing stands in for a view that it lacks. */
  encode(batch: Traced, pass: Pass) {
    const run = applying(this.#layers, pass.within(TOKENIZER));
    const has = range(2).map((view) => batch.has.slice(1, view, view + 1));
    const views = range(2).map((view) =>
      this.#quantise(run('trunk', run(`view${view}.input`, batch[`view${view}`])), pass),
    );
    const paired = has[0].mul(has[1]);
    const shares =
      this.options.tokenizer.fusion === 'mean'
        ? has.map((each) => each.div(2))
        : viewShares(views.map(({ soft }) => soft));
    const whole = sumOf(views.map(({ vectors }, view) => vectors.mul(shares[view].where(paired, has[view]))));
    return {
      views,
      item: this.#quantise(whole, pass),
      has: has.map((each) => each.reshape([-1])),
      paired: paired.reshape([-1]),
    };
  }

  /** What a client reports of its items: their vectors, the first code of each view, and their use of the codes. */
  describe(batch: Traced, pass: Pass) {
    const { views, item } = this.encode(batch, pass);
    return {
      vectors: item.vectors,
      firstCodes: concat(
        views.map(({ codes }) => codes.slice(1, 0, 1).reshape([-1, 1])),
        1,
      ),
      counts: oneHot(item.codes, this.options.codes).sum({ axis: 0 }).reshape([-1]),
      soft: item.soft.sum({ axis: 0 }).reshape([-1]),
    };
  }

  /** The variable `pooled` is the use of the codes on all clients, and `share` this client's share of the items. */
  loss(batch: Traced, pass: Pass): Tensor {
    const { levels, codes, tokenizer: weights } = this.options;
    const { views, item, has, paired } = this.encode(batch, pass);
    const run = applying(this.#layers, pass.within(TOKENIZER));
    const among = (rows: Tensor, terms: Tensor) => terms.mul(rows).sum().div(rows.sum().maximum(1));
    const errors = range(2).map((view) => rowErrors(run(`view${view}.decoder`, item.rebuilt), batch[`view${view}`]));
    const single = sumOf(range(2).map((view) => among(has[view].sub(paired), errors[view].add(item.loss))));

    const byLevel = pass.trace
      .iota(levels)
      .cast('float32')
      .mul(-0.6 / Math.max(1, levels - 1))
      .add(1);
    const consistency = sumOf(views.map(({ soft }) => divergence(item.soft, soft)))
      .mul(byLevel)
      .mean({ axis: 1 });
    // Against its own batch alone, a specialist shop would be pushed to spread over every code.
    const [share, pooled] = [pass.get('share'), pass.get('pooled').reshape([levels, codes])];
    const usage = item.soft.mean({ axis: 0 }).sub(pooled).mul(share).add(pooled);
    return sumOf([
      among(paired, sumOf([...errors, item.loss])),
      single.mul(weights.single),
      among(paired, rowErrors(views[0].vectors, views[1].vectors)).mul(weights.align),
      among(paired, consistency).mul(weights.consistency),
      entropyOf(usage).neg().add(Math.log(codes)).mul(byLevel).mean().mul(weights.usage),
    ]);
  }
}
