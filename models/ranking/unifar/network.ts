import { l2Normalize, maskLogits } from '../../../kernels/graph/functions.js';
import { symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { float32 } from '../../../shared/tensor/tensor.js';
import { bindLayers, collectParameterSpecs, type Layer, type Pass } from '../../nn/layer.js';
import { constantParameter, embedding, layerNorm, linear } from '../../nn/layers.js';
import { infoNce } from '../../nn/losses.js';
import { stackVectors } from '../../text/encoder.js';
import { floatInput, intInput } from '../input-specs.js';
import type { UnifarOptions } from './options.js';
import type { Passage } from './passages.js';

const KEY_WIDTH = 64;
const VALUE_WIDTH = 128;
const TEMPERATURE = 0.05;
const [TEXTS, UNITS, QUERIES, TARGETS] = ['texts', 'units', 'queries', 'targets'].map(symbolic);

/** For each text, the mean over its labelled facets of KL(labels || attention). Both are [texts, facets, units]. */
export function anchorLoss(labels: Tensor, logAttention: Tensor): Tensor {
  const divergences = labels.mul(labels.maximum(1e-30).log().sub(logAttention)).sum({ axis: [1, 2] });
  return divergences.div(labels.sum({ axis: [1, 2] }).maximum(1));
}

/**
 * UniFAR's trainable head on a frozen encoder. The output layer starts at 0, so the untrained model scores as the
 * encoder does.
 */
export class UnifarNetwork {
  readonly tensors;
  readonly #layers: Record<string, Layer>;

  constructor(
    readonly options: UnifarOptions,
    readonly width: number,
  ) {
    const zeroInitLinear = (inputs: number, outputs: number): Layer => ({
      ...linear(inputs, outputs, { bias: false }),
      tensors: { weight: constantParameter([outputs, inputs], 0, 'trainable') },
    });
    this.#layers = {
      anchors: embedding(options.facets, KEY_WIDTH),
      context: linear(width, KEY_WIDTH, { bias: false }),
      key: linear(width, KEY_WIDTH, { bias: false }),
      norm: layerNorm(KEY_WIDTH),
      value: linear(width, VALUE_WIDTH, { bias: false }),
      output: zeroInitLinear(VALUE_WIDTH, width),
      router: zeroInitLinear(width, options.facets),
    };
    this.tensors = collectParameterSpecs(this.#layers);
  }

  get inputs() {
    const { width } = this;
    const { facets } = this.options;
    const texts = {
      whole: floatInput(TEXTS, width),
      units: floatInput(TEXTS, UNITS, width),
      unitMask: floatInput(TEXTS, UNITS),
    };
    const training = {
      ...texts,
      /**
       * The target attention: uniform over each facet's labelled sentences, and 0 for a text that is not supervised.
       */
      labels: floatInput(TEXTS, facets, UNITS),
      /** Indices into the batch's texts. */
      queries: intInput(QUERIES),
      targets: intInput(TARGETS),
      positive: floatInput(QUERIES, TARGETS),
      /** 0 where a target is relevant to a query without being its positive, and so must not be a negative. */
      allowed: floatInput(QUERIES, TARGETS),
      /** 1 for a question, and 0 for a paper. */
      isQuestion: floatInput(QUERIES, 1),
      /** One-hot for a query that asks for one facet, and otherwise 0. */
      facetMask: floatInput(QUERIES, facets),
      lossWeights: floatInput(QUERIES),
    };
    return { texts, training };
  }

  /** Pads passages to the same number of units. */
  pack(passages: readonly Passage[], isSupervised: (passage: Passage) => boolean = () => false) {
    const { width } = this;
    const { facets } = this.options;
    const count = passages.length;
    const maxUnits = Math.max(...passages.map(({ units }) => units.shape[0]));
    const unitMask = new Float32Array(count * maxUnits);
    const labels = new Float32Array(count * facets * maxUnits);
    for (const [row, passage] of passages.entries()) {
      unitMask.fill(1, row * maxUnits, row * maxUnits + passage.units.shape[0]);
      if (isSupervised(passage) && facets > 1) {
        for (const facet of range(facets)) {
          const facetUnits = passage.labels.flatMap((label, i) => (label === facet ? i : []));
          for (const i of facetUnits) labels[(row * facets + facet) * maxUnits + i] = 1 / facetUnits.length;
        }
      }
    }
    return {
      whole: stackVectors(
        passages.map(({ whole }) => whole),
        width,
      ),
      units: float32(
        stackVectors(
          passages.map(({ units }) => units.data),
          maxUnits * width,
        ).data,
        [count, maxUnits, width],
      ),
      unitMask: float32(unitMask, [count, maxUnits]),
      labels: float32(labels, [count, facets, maxUnits]),
    };
  }

  /**
   * Each anchor attends over a text's units, and adds what it pools to the text's embedding. `vectors` is [texts,
   * facets, width] and `logAttention` [texts, facets, units]. `routing` [texts, facets] has the logits that weight a
   * question's facets.
   */
  encodeFacets({ whole, units, unitMask }: Traced, pass: Pass): Traced<'vectors' | 'logAttention' | 'routing'> {
    const applyLayer = bindLayers(this.#layers, pass);
    const anchors = applyLayer('context', whole).reshape([TEXTS, 1, -1]).add(pass.get('anchors.weight'));
    const logits = anchors.matmul(applyLayer('norm', applyLayer('key', units)), { transposeB: true });
    const scale = this.options.attention === 'learned' ? KEY_WIDTH ** -0.5 : 0;
    const logAttention = maskLogits(logits.mul(scale), unitMask.reshape([TEXTS, 1, UNITS])).logSoftmax();
    // The value projection is linear, so applying it after pooling gives the same result for less work.
    const residual = applyLayer('output', applyLayer('value', logAttention.exp().matmul(units)));
    return {
      logAttention,
      vectors: l2Normalize(residual.add(whole.reshape([TEXTS, 1, -1]))),
      routing: applyLayer('router', whole),
    };
  }

  /**
   * Scales each query's facets by their weights and concatenates them, so that a score is one dot product with a
   * paper's concatenated facets. A question is weighted by the router. A paper uses the facet that it asks for, or all
   * equally. [queries, facets * width]
   */
  buildQueryVectors(
    vectors: Tensor,
    routing: Tensor,
    { isQuestion, facetMask }: Traced<'isQuestion' | 'facetMask'>,
  ): Tensor {
    const paperWeights = facetMask.where(facetMask.max({ axis: 1, keepDims: true }), 1 / this.options.facets);
    const facetWeights = routing.softmax().where(isQuestion, paperWeights);
    return vectors.mul(facetWeights.reshape([...facetWeights.shape, 1])).reshape([vectors.shape[0], -1]);
  }

  /**
   * InfoNCE for each pair, cross-entropy of the router where a question names its facet, and the KL of the anchors'
   * attention.
   */
  loss(batch: Traced, pass: Pass): Tensor {
    const { queries, targets, positive, allowed, isQuestion, facetMask, lossWeights, labels } = batch;
    const { vectors, logAttention, routing } = this.encodeFacets(batch, pass);
    const scores = this.buildQueryVectors(vectors.gather(queries), routing.gather(queries), batch).matmul(
      vectors.gather(targets).reshape([TARGETS, -1]),
      { transposeB: true },
    );
    const routingLoss = infoNce(routing.gather(queries), facetMask.mul(isQuestion));
    const supervisedCount = labels
      .max({ axis: [1, 2] })
      .sign()
      .sum()
      .maximum(1);
    const attentionLoss = anchorLoss(labels, logAttention).sum().div(supervisedCount).mul(this.options.kl);
    return infoNce(scores.div(TEMPERATURE), positive, allowed)
      .add(routingLoss)
      .mul(lossWeights)
      .sum()
      .add(attentionLoss);
  }
}
