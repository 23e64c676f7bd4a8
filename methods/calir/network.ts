import { crossEntropy, gelu, masked, unit } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { applying, type Layer, type ParameterSpecs, type Pass, sequential, tensorsOf } from '../../models/layer.js';
import { dropout, layerNorm, linear } from '../../models/layers.js';
import { range } from '../../shared/records.js';
import { sumOf } from '../generative/quantiser.js';
import { latentLoop, memoryNames, Stream } from '../generative/stream.js';
import type { IdShape } from '../generative/table.js';
import { BEGIN, IdWriter } from '../generative/writer.js';
import { infoNce } from '../ranking/steps.js';
import type { Options } from './options.js';

export const MAX_TOKENS = 16;
const TEMPERATURE = 0.1;

/** Cross-entropy among the `siblings` of the true category. */
export const classLoss = (logits: Tensor, category: Tensor, siblings: Tensor) =>
  crossEntropy(masked(logits, siblings), category);

/** Pulls each row to the prototypes that `positive` marks, among all those that the batch marks. */
export const contrastLoss = (vectors: Tensor, prototypes: Tensor, positive: Tensor) =>
  infoNce(
    unit(vectors).matmul(unit(prototypes), { transposeB: true }).div(TEMPERATURE),
    positive,
    positive.max({ axis: 0, keepDims: true }),
  );

/** A decoder that attends to a query's frozen token vectors, with a head for each level of categories. `sizes` is empty in the control. */
export class Network {
  readonly writer: IdWriter;
  readonly tensors: ParameterSpecs;
  readonly #layers: Record<string, Layer>;

  constructor(
    private readonly options: Options,
    shape: IdShape,
    features: number,
    readonly sizes: readonly number[],
  ) {
    const { width, layers } = options;
    this.writer = new IdWriter(options, shape, Math.max(1, sizes.length) + shape.levels);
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
        .flatMap(memoryNames)
        .map((name) => ({ [name]: linear(width, width) })),
      ...sizes.map((size, level) => ({ [`head.${level}`]: head, [`categories.${level}`]: linear(width, size) })),
    );
    this.tensors = { ...this.writer.decoder.tensors, ...tensorsOf(this.#layers) };
  }

  /** Takes one silent step for each level. `tokens` is [batch, MAX_TOKENS, features], of which some are `visible`. */
  read({ tokens, visible }: Traced, pass: Pass) {
    const run = applying(this.#layers, pass);
    const { layers, heads } = this.options;
    const [batch] = tokens.shape;
    const { trace } = pass;
    const query = run('query', tokens);
    const memory = range(layers)
      .flatMap(memoryNames)
      .map((name) => [name, run(name, query).reshape([batch, MAX_TOKENS, heads, -1]).transpose([0, 2, 1, 3])]);
    const stream = new Stream(this.writer.decoder, pass, { ...Object.fromEntries(memory), 'memory.visible': visible });
    const start = this.writer.embed(trace.constant(BEGIN, 'int32').broadcastTo([batch]), pass);
    const states = latentLoop(stream, start, trace.constant(1).broadcastTo([batch, Math.max(1, this.sizes.length)]));
    const levels = this.sizes.map((_, level) => {
      const vectors = run(`head.${level}`, states[level]);
      return { vectors, logits: run(`categories.${level}`, vectors) };
    });
    return { context: { ...stream.cache, last: states[states.length - 1] } as Traced, levels };
  }

  /** Beside a query, a batch has its product's `ids`, and for each level its `category`, that one's `siblings`, and all the `positive` ones. */
  loss(batch: Traced, pass: Pass): Tensor {
    const { context, levels } = this.read(batch, pass);
    const { classify, contrast } = this.options;
    const guidance = levels.flatMap(({ vectors, logits }, level) => [
      classLoss(logits, batch[`category${level}`], batch[`siblings${level}`]).mul(classify),
      contrastLoss(vectors, pass.get(`categories.${level}.weight`), batch[`positive${level}`]).mul(contrast),
    ]);
    return sumOf([
      this.writer
        .scoreAfter(context, batch.ids, pass)
        .sum({ axis: [1, 2] })
        .neg(),
      ...guidance,
    ]).mean();
  }
}
