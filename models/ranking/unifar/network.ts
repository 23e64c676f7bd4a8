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
import { floatInput, intInput } from '../step-inputs.js';
import type { UnifarOptions } from './options.js';
import type { Passage } from './passages.js';

const KEY_WIDTH = 64;
const VALUE_WIDTH = 128;
const TEMPERATURE = 0.05;
const [TEXTS, UNITS, PROBES, TARGETS] = ['texts', 'units', 'probes', 'targets'].map(symbolic);

/** For each text, the mean over its labelled facets of KL(labels || attention). Both are [texts, facets, units]. */
export function anchorLoss(labels: Tensor, logAttention: Tensor): Tensor {
  const divergences = labels.mul(labels.maximum(1e-30).log().sub(logAttention)).sum({ axis: [1, 2] });
  return divergences.div(labels.sum({ axis: [1, 2] }).maximum(1));
}

/** A head on a frozen encoder. Its output layer starts at 0, so that every facet starts as the encoder's own vector. */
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
      present: floatInput(TEXTS, UNITS),
    };
    const lesson = {
      ...texts,
      /** Each facet's labelled sentences, evenly, for the texts whose attention is taught. */
      labels: floatInput(TEXTS, facets, UNITS),
      probes: intInput(PROBES),
      targets: intInput(TARGETS),
      positive: floatInput(PROBES, TARGETS),
      allowed: floatInput(PROBES, TARGETS),
      /** 1 for a question, and 0 for a paper. */
      asks: floatInput(PROBES, 1),
      /** 1 at the facet that a probe names, if it names one. */
      named: floatInput(PROBES, facets),
      share: floatInput(PROBES),
    };
    return { texts, lesson };
  }

  pack(passages: readonly Passage[], isSupervised: (passage: Passage) => boolean = () => false) {
    const { width } = this;
    const { facets } = this.options;
    const count = passages.length;
    const maxUnits = Math.max(...passages.map(({ units }) => units.shape[0]));
    const present = new Float32Array(count * maxUnits);
    const labels = new Float32Array(count * facets * maxUnits);
    for (const [row, passage] of passages.entries()) {
      present.fill(1, row * maxUnits, row * maxUnits + passage.units.shape[0]);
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
      present: float32(present, [count, maxUnits]),
      labels: float32(labels, [count, facets, maxUnits]),
    };
  }

  /** `vectors` is [texts, facets, width], `logAttention` [texts, facets, units], and `routing` a question's logits for the facets. */
  encodeFacets({ whole, units, present }: Traced, pass: Pass): Traced<'vectors' | 'logAttention' | 'routing'> {
    const applyLayer = bindLayers(this.#layers, pass);
    const queries = applyLayer('context', whole).reshape([TEXTS, 1, -1]).add(pass.get('anchors.weight'));
    const logits = queries.matmul(applyLayer('norm', applyLayer('key', units)), { transposeB: true });
    const scale = this.options.attention === 'learned' ? KEY_WIDTH ** -0.5 : 0;
    const logAttention = maskLogits(logits.mul(scale), present.reshape([TEXTS, 1, UNITS])).logSoftmax();
    // The value map is linear, so it can wait until the units are pooled.
    const residual = applyLayer('output', applyLayer('value', logAttention.exp().matmul(units)));
    return {
      logAttention,
      vectors: l2Normalize(residual.add(whole.reshape([TEXTS, 1, -1]))),
      routing: applyLayer('router', whole),
    };
  }

  /** A score is one product of a probe's facets, each scaled by its share, with a paper's. [probes, facets * width] */
  buildQueryVectors(vectors: Tensor, routing: Tensor, { asks, named }: Traced<'asks' | 'named'>): Tensor {
    const namedWeights = named.where(named.max({ axis: 1, keepDims: true }), 1 / this.options.facets);
    const facetWeights = routing.softmax().where(asks, namedWeights);
    return vectors.mul(facetWeights.reshape([...facetWeights.shape, 1])).reshape([vectors.shape[0], -1]);
  }

  loss(batch: Traced, pass: Pass): Tensor {
    const { probes, targets, positive, allowed, asks, named, share, labels } = batch;
    const { vectors, logAttention, routing } = this.encodeFacets(batch, pass);
    const scores = this.buildQueryVectors(vectors.gather(probes), routing.gather(probes), batch).matmul(
      vectors.gather(targets).reshape([TARGETS, -1]),
      { transposeB: true },
    );
    const routingLoss = infoNce(routing.gather(probes), named.mul(asks));
    const supervisedCount = labels
      .max({ axis: [1, 2] })
      .sign()
      .sum()
      .maximum(1);
    const attentionLoss = anchorLoss(labels, logAttention).sum().div(supervisedCount).mul(this.options.kl);
    return infoNce(scores.div(TEMPERATURE), positive, allowed).add(routingLoss).mul(share).sum().add(attentionLoss);
  }
}
