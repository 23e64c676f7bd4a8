import { crossEntropy, gelu, l2Normalize, maskLogits } from '../../../kernels/graph/functions.js';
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
import { dropout, layerNorm, linear } from '../../nn/layers.js';
import { infoNce } from '../../nn/losses.js';
import { crossAttentionNames, DecoderState, runLatentSteps } from '../generative/decoder-state.js';
import { BEGIN_TOKEN, SemanticIdDecoder } from '../generative/id-decoder.js';
import type { SemanticIdShape } from '../generative/id-table.js';
import { sumTensors } from '../generative/quantiser.js';
import type { CalirOptions } from './options.js';

export const MAX_QUERY_TOKENS = 16;
const TEMPERATURE = 0.1;

/** Cross-entropy among the `siblings` of the true category. */
export const categoryLoss = (logits: Tensor, category: Tensor, siblings: Tensor) =>
  crossEntropy(maskLogits(logits, siblings), category);

/**
 * InfoNCE by cosine, from each query's vector to the category prototypes that `positive` marks. The negatives are the
 * batch's other marked categories.
 */
export const prototypeContrastiveLoss = (vectors: Tensor, prototypes: Tensor, positive: Tensor) =>
  infoNce(
    l2Normalize(vectors).matmul(l2Normalize(prototypes), { transposeB: true }).div(TEMPERATURE),
    positive,
    positive.max({ axis: 0, keepDims: true }),
  );

/**
 * A decoder that cross-attends to a query's frozen token vectors, with a classification head for each level of
 * categories. `categoryCounts` has the size of each level, and is empty in the ablation without reasoning.
 */
export class CalirNetwork {
  readonly idDecoder: SemanticIdDecoder;
  readonly tensors: ParameterSpecs;
  readonly #layers: Record<string, Layer>;

  constructor(
    private readonly options: CalirOptions,
    shape: SemanticIdShape,
    features: number,
    readonly categoryCounts: readonly number[],
  ) {
    const { width, layers } = options;
    this.idDecoder = new SemanticIdDecoder(options, shape, Math.max(1, categoryCounts.length) + shape.levels);
    const head = sequential({
      linear: linear(width, width),
      norm: layerNorm(width),
      gelu,
      dropout: dropout(options.dropout),
    });
    this.#layers = Object.assign(
      {
        query: sequential({
          dropout: dropout(options.dropout),
          linear: linear(features, width, { bias: false }),
          norm: layerNorm(width),
        }),
      },
      ...range(layers)
        .flatMap(crossAttentionNames)
        .map((name) => ({ [name]: linear(width, width) })),
      ...categoryCounts.map((size, level) => ({
        [`head.${level}`]: head,
        [`categories.${level}`]: linear(width, size),
      })),
    );
    this.tensors = { ...this.idDecoder.decoder.tensors, ...collectParameterSpecs(this.#layers) };
  }

  /**
   * Takes one latent step for each level of categories, and classifies each step's state. `tokens` is [batch,
   * MAX_QUERY_TOKENS, features], and `visible` masks its padding.
   */
  encodeQuery({ tokens, visible }: Traced, pass: Pass) {
    const applyLayer = bindLayers(this.#layers, pass);
    const { layers, heads } = this.options;
    const [batch] = tokens.shape;
    const { trace } = pass;
    const query = applyLayer('query', tokens);
    const memory = range(layers)
      .flatMap(crossAttentionNames)
      .map((name) => [
        name,
        applyLayer(name, query).reshape([batch, MAX_QUERY_TOKENS, heads, -1]).transpose([0, 2, 1, 3]),
      ]);
    const decoderState = new DecoderState(this.idDecoder.decoder, pass, {
      ...Object.fromEntries(memory),
      'memory.visible': visible,
    });
    const start = this.idDecoder.embed(trace.constant(BEGIN_TOKEN, 'int32').broadcastTo([batch]), pass);
    const states = runLatentSteps(
      decoderState,
      start,
      trace.constant(1).broadcastTo([batch, Math.max(1, this.categoryCounts.length)]),
    );
    const levels = this.categoryCounts.map((_, level) => {
      const vectors = applyLayer(`head.${level}`, states[level]);
      return { vectors, logits: applyLayer(`categories.${level}`, vectors) };
    });
    return { context: { ...decoderState.cache, last: states[states.length - 1] } as Traced, levels };
  }

  /**
   * The cross-entropy of the product's `ids`, plus both category losses at each level. For level n, a batch has the
   * product's `category<n>`, the mask of its `siblings<n>`, and the mask `positive<n>` of the categories of all the
   * query's relevant products.
   */
  loss(batch: Traced, pass: Pass): Tensor {
    const { context, levels } = this.encodeQuery(batch, pass);
    const { classify, contrast } = this.options;
    const categoryLosses = levels.flatMap(({ vectors, logits }, level) => [
      categoryLoss(logits, batch[`category${level}`], batch[`siblings${level}`]).mul(classify),
      prototypeContrastiveLoss(vectors, pass.get(`categories.${level}.weight`), batch[`positive${level}`]).mul(
        contrast,
      ),
    ]);
    return sumTensors([
      this.idDecoder
        .scoreIds(context, batch.ids, pass)
        .sum({ axis: [1, 2] })
        .neg(),
      ...categoryLosses,
    ]).mean();
  }
}
