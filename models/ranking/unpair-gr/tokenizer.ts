import { concat, oneHot } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import {
  bindLayers,
  collectParameterSpecs,
  type Layer,
  type ParameterSpecs,
  type Pass,
  sequential,
} from '../../nn/layer.js';
import { dropout, embedding, layerNorm, linear } from '../../nn/layers.js';
import { geluMlp, residualQuantise, rowMeanSquaredErrors, sumTensors } from '../generative/quantiser.js';
import type { UnpairGrOptions } from './options.js';

export const TOKENIZER = 'tokenizer';
export const CODEBOOKS = 'tokenizer.codebooks.weight';
const TEMPERATURE = 0.3;
const MIN_RELIABILITY = 0.05;
const DROPOUT = 0.1;

const safeLog = (probabilities: Tensor) => probabilities.maximum(1e-9).log();
const entropy = (probabilities: Tensor) => probabilities.mul(safeLog(probabilities)).sum({ axis: -1 }).neg();

/** The Jensen-Shannon divergence, along the last axis. */
export const jensenShannon = (p: Tensor, q: Tensor) => entropy(p.add(q).div(2)).sub(entropy(p).add(entropy(q)).div(2));

/**
 * The weight [batch, 1] of each view, from its soft code assignments [batch, levels, codes]. The lower a view's
 * entropy, the more weight it gets.
 */
export function reliabilityWeights(assignments: readonly Tensor[]): Tensor[] {
  const reliabilities = assignments.map((tensor) => {
    const normalisedEntropy = entropy(tensor)
      .mean({ axis: 1, keepDims: true })
      .div(Math.log(tensor.shape[2] as number));
    return normalisedEntropy.neg().add(1).maximum(MIN_RELIABILITY).add(1e-6);
  });
  return reliabilities.map((tensor) => tensor.div(sumTensors(reliabilities)));
}

/**
 * The pre-norm transformer that both views share. Its sequences have one token, so attention reduces to the value and
 * output projections.
 */
function trunk(width: number, layers: number): Layer {
  const residual = (inner: Layer): Layer => {
    const branch = sequential({ norm: layerNorm(width), inner, dropout: dropout(DROPOUT) });
    return { tensors: branch.tensors, forward: (x, pass) => x.add(branch.forward(x, pass)) };
  };
  const attention = sequential({ value: linear(width, width), output: linear(width, width) });
  const block = sequential({ attention: residual(attention), feedForward: residual(geluMlp(width, 4 * width, width)) });
  return sequential(Object.fromEntries(range(layers).map((layer) => [layer, block])));
}

/**
 * Maps an item's views to codes, with one trunk and one set of codebooks for both. A batch has the features `view0` and
 * `view1`, and `has` [batch, 2], which is 1 for each view that an item has.
 */
export class ItemTokenizer {
  readonly tensors: ParameterSpecs;
  readonly #layers: Record<string, Layer>;

  constructor(
    private readonly options: UnpairGrOptions,
    widths: readonly number[],
  ) {
    const { width, layers } = options.tokenizer;
    const viewLayers = widths.map((features, view) => ({
      [`view${view}.input`]: geluMlp(features, width, width),
      [`view${view}.decoder`]: geluMlp(width, width, features),
    }));
    this.#layers = Object.assign(
      { trunk: trunk(width, layers), codebooks: embedding(options.levels * options.codes, width) },
      ...viewLayers,
    );
    this.tensors = collectParameterSpecs({ [TOKENIZER]: { tensors: collectParameterSpecs(this.#layers) } });
  }

  #quantise(vectors: Tensor, pass: Pass) {
    const { logits, codes, ...rest } = residualQuantise(vectors, pass.get(CODEBOOKS), this.options);
    const stackLevels = (parts: Tensor[]) =>
      concat(
        parts.map((part) => part.reshape([vectors.shape[0], 1, -1])),
        1,
      );
    return { ...rest, vectors, codes: stackLevels(codes), soft: stackLevels(logits).div(TEMPERATURE).softmax() };
  }

  /**
   * Quantises each view on its own, and the fused `item`. An item with one view uses that view alone: nothing is
   * imputed.
   */
  encode(batch: Traced, pass: Pass) {
    const applyLayer = bindLayers(this.#layers, pass.within(TOKENIZER));
    const has = range(2).map((view) => batch.has.slice(1, view, view + 1));
    const views = range(2).map((view) =>
      this.#quantise(applyLayer('trunk', applyLayer(`view${view}.input`, batch[`view${view}`])), pass),
    );
    const paired = has[0].mul(has[1]);
    const viewWeights =
      this.options.tokenizer.fusion === 'mean'
        ? has.map((tensor) => tensor.div(2))
        : reliabilityWeights(views.map(({ soft }) => soft));
    const fused = sumTensors(views.map(({ vectors }, view) => vectors.mul(viewWeights[view].where(paired, has[view]))));
    return {
      views,
      item: this.#quantise(fused, pass),
      has: has.map((tensor) => tensor.reshape([-1])),
      paired: paired.reshape([-1]),
    };
  }

  /**
   * For a batch of items: their fused vectors, each view's first code, and the sums of hard and soft assignments to
   * each code.
   */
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

  /**
   * The tokenizer's loss. It reads two variables: `pooled`, the mean soft assignment to each code over all clients, and
   * `share`, this client's fraction of all items.
   */
  loss(batch: Traced, pass: Pass): Tensor {
    const { levels, codes, tokenizer: lossWeights } = this.options;
    const { views, item, has, paired } = this.encode(batch, pass);
    const applyLayer = bindLayers(this.#layers, pass.within(TOKENIZER));
    const maskedMean = (mask: Tensor, terms: Tensor) => terms.mul(mask).sum().div(mask.sum().maximum(1));
    const errors = range(2).map((view) =>
      rowMeanSquaredErrors(applyLayer(`view${view}.decoder`, item.quantised), batch[`view${view}`]),
    );
    const singleViewLoss = sumTensors(
      range(2).map((view) => maskedMean(has[view].sub(paired), errors[view].add(item.loss))),
    );

    // The weights fall linearly from 1 at the first level to 0.4 at the last.
    const levelWeights = pass.trace
      .iota(levels)
      .cast('float32')
      .mul(-0.6 / Math.max(1, levels - 1))
      .add(1);
    const consistency = sumTensors(views.map(({ soft }) => jensenShannon(item.soft, soft)))
      .mul(levelWeights)
      .mean({ axis: 1 });
    // Usage is measured over all clients, with this batch standing in for this client's part. Measured on the batch
    // alone, a client that sells one kind of item would be pushed to spread it over every code.
    const clientFraction = pass.get('share');
    const globalUsage = pass.get('pooled').reshape([levels, codes]);
    const usage = item.soft.mean({ axis: 0 }).sub(globalUsage).mul(clientFraction).add(globalUsage);
    return sumTensors([
      maskedMean(paired, sumTensors([...errors, item.loss])),
      singleViewLoss.mul(lossWeights.single),
      maskedMean(paired, rowMeanSquaredErrors(views[0].vectors, views[1].vectors)).mul(lossWeights.align),
      maskedMean(paired, consistency).mul(lossWeights.consistency),
      // The KL divergence of the usage from uniform.
      entropy(usage).neg().add(Math.log(codes)).mul(levelWeights).mean().mul(lossWeights.usage),
    ]);
  }
}
