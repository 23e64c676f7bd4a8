import { masked, unit } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { applying, type Layer, type Pass, tensorsOf } from '../../models/layer.js';
import { embedding, filled, layerNorm, linear } from '../../models/layers.js';
import { stacked } from '../../models/text/encoder.js';
import { range } from '../../shared/records.js';
import { float32 } from '../../shared/tensor.js';
import { floats, infoNce, ints } from '../ranking/steps.js';
import type { Options } from './options.js';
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
export class Network {
  readonly tensors;
  readonly #layers: Record<string, Layer>;

  constructor(
    readonly options: Options,
    readonly width: number,
  ) {
    const zeroed = (inputs: number, outputs: number): Layer => ({
      ...linear(inputs, outputs, { bias: false }),
      tensors: { weight: filled([outputs, inputs], 0, 'trainable') },
    });
    this.#layers = {
      anchors: embedding(options.facets, KEY_WIDTH),
      context: linear(width, KEY_WIDTH, { bias: false }),
      key: linear(width, KEY_WIDTH, { bias: false }),
      norm: layerNorm(KEY_WIDTH),
      value: linear(width, VALUE_WIDTH, { bias: false }),
      output: zeroed(VALUE_WIDTH, width),
      router: zeroed(width, options.facets),
    };
    this.tensors = tensorsOf(this.#layers);
  }

  get inputs() {
    const { width } = this;
    const { facets } = this.options;
    const texts = { whole: floats(TEXTS, width), units: floats(TEXTS, UNITS, width), present: floats(TEXTS, UNITS) };
    const lesson = {
      ...texts,
      /** Each facet's labelled sentences, evenly, for the texts whose attention is taught. */
      labels: floats(TEXTS, facets, UNITS),
      probes: ints(PROBES),
      targets: ints(TARGETS),
      positive: floats(PROBES, TARGETS),
      allowed: floats(PROBES, TARGETS),
      /** 1 for a question, and 0 for a paper. */
      asks: floats(PROBES, 1),
      /** 1 at the facet that a probe names, if it names one. */
      named: floats(PROBES, facets),
      share: floats(PROBES),
    };
    return { texts, lesson };
  }

  pack(passages: readonly Passage[], taught: (passage: Passage) => boolean = () => false) {
    const { width } = this;
    const { facets } = this.options;
    const count = passages.length;
    const most = Math.max(...passages.map(({ units }) => units.shape[0]));
    const present = new Float32Array(count * most);
    const labels = new Float32Array(count * facets * most);
    for (const [row, passage] of passages.entries()) {
      present.fill(1, row * most, row * most + passage.units.shape[0]);
      for (const facet of taught(passage) && facets > 1 ? range(facets) : []) {
        const own = passage.labels.flatMap((label, i) => (label === facet ? i : []));
        for (const i of own) labels[(row * facets + facet) * most + i] = 1 / own.length;
      }
    }
    return {
      whole: stacked(
        passages.map(({ whole }) => whole),
        width,
      ),
      units: float32(
        stacked(
          passages.map(({ units }) => units.data),
          most * width,
        ).data,
        [count, most, width],
      ),
      present: float32(present, [count, most]),
      labels: float32(labels, [count, facets, most]),
    };
  }

  /** `vectors` is [texts, facets, width], `logAttention` [texts, facets, units], and `routing` a question's logits for the facets. */
  facets({ whole, units, present }: Traced, pass: Pass): Traced<'vectors' | 'logAttention' | 'routing'> {
    const run = applying(this.#layers, pass);
    const queries = run('context', whole).reshape([TEXTS, 1, -1]).add(pass.get('anchors.weight'));
    const logits = queries.matmul(run('norm', run('key', units)), { transposeB: true });
    const scale = this.options.attention === 'learned' ? KEY_WIDTH ** -0.5 : 0;
    const logAttention = masked(logits.mul(scale), present.reshape([TEXTS, 1, UNITS])).logSoftmax();
    // The value map is linear, so it can wait until the units are pooled.
    const change = run('output', run('value', logAttention.exp().matmul(units)));
    return { logAttention, vectors: unit(change.add(whole.reshape([TEXTS, 1, -1]))), routing: run('router', whole) };
  }

  /** A score is one product of a probe's facets, each scaled by its share, with a paper's. [probes, facets * width] */
  probing(vectors: Tensor, routing: Tensor, { asks, named }: Traced<'asks' | 'named'>): Tensor {
    const chosen = named.where(named.max({ axis: 1, keepDims: true }), 1 / this.options.facets);
    const shares = routing.softmax().where(asks, chosen);
    return vectors.mul(shares.reshape([...shares.shape, 1])).reshape([vectors.shape[0], -1]);
  }

  loss(batch: Traced, pass: Pass): Tensor {
    const { probes, targets, positive, allowed, asks, named, share, labels } = batch;
    const { vectors, logAttention, routing } = this.facets(batch, pass);
    const scores = this.probing(vectors.gather(probes), routing.gather(probes), batch).matmul(
      vectors.gather(targets).reshape([TARGETS, -1]),
      { transposeB: true },
    );
    const misrouting = infoNce(routing.gather(probes), named.mul(asks));
    const taught = labels
      .max({ axis: [1, 2] })
      .sign()
      .sum()
      .maximum(1);
    const anchors = anchorLoss(labels, logAttention).sum().div(taught).mul(this.options.kl);
    return infoNce(scores.div(TEMPERATURE), positive, allowed).add(misrouting).mul(share).sum().add(anchors);
  }
}
