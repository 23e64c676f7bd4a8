import { BATCH } from '../../datasets/batches.js';
import { crossEntropy, unit } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { architectureOf, configOf } from '../../models/language/architecture.js';
import { treeAttention } from '../../models/language/attention.js';
import { createDecoder } from '../../models/language/decoder.js';
import type { Pass } from '../../models/layer.js';
import { pickBy } from '../../shared/records.js';
import { floats, ints, pairedInfoNce } from '../ranking/steps.js';
import { withExperts } from './experts.js';
import type { Options } from './options.js';
import type { Template } from './prompts.js';

const TEMPERATURE = 0.1;

/** Between twins' states, which have a length of 1. `allowed` leaves out the other prompts of the same user. */
export const twinLosses = (states: Tensor, twins: Tensor, allowed: Tensor, temperature = TEMPERATURE) => ({
  contrast: pairedInfoNce(states, twins, temperature, allowed),
  align: states.mul(twins).sum({ axis: 1 }).mean().neg().add(1),
});

/** A Llama decoder over a template's tokens. It is `adapted` with experts on its queries and values, or else trains whole. */
export class Network {
  readonly tensors;
  readonly constants;
  readonly inputs;
  readonly #decoderFor;

  constructor(
    private readonly options: Options,
    private readonly template: Template,
    private readonly items: number,
    adapted: boolean,
  ) {
    const sizes = { ...options, name: 'llama' as const, context: template.length, tokenizer: { merges: [] } };
    const architecture = architectureOf(configOf(sizes, template.vocabulary), 'model');
    const plain = createDecoder(architecture);
    const experts = options.experts ? 1 + template.attributes.length : 1;
    this.#decoderFor = (on?: Tensor) =>
      adapted ? createDecoder(architecture, options, withExperts(experts, options, on)) : plain;
    this.tensors = pickBy(this.#decoderFor().tensors, (_, name) => !adapted || !(name in plain.tensors));
    this.constants = plain.constants;
    const prompts = { tokens: ints(BATCH, template.length), on: floats(BATCH, experts) };
    this.inputs = { prompts, lesson: { ...prompts, twins: prompts.tokens, next: ints(BATCH), users: ints(BATCH) } };
  }

  /** The state at each prompt's last token, and from it the logits of the items. */
  read({ tokens, on }: Traced<'tokens' | 'on'>, pass: Pass): Traced<'states' | 'logits'> {
    const { trace } = pass;
    const { length } = this.template;
    const decoder = this.#decoderFor(
      on.reshape([BATCH, 1, -1]).broadcastTo([BATCH, length, on.shape[1]]).reshape([-1, on.shape[1]]),
    );
    const positions = trace.iota(length).broadcastTo(tokens.shape);
    const ends = trace.constant(length, 'int32').broadcastTo([1, length]);
    const all = decoder.states(decoder.embed(tokens, pass), positions, treeAttention(ends), pass);
    const last = all
      .reshape([BATCH, length, -1])
      .slice(1, length - 1, length)
      .reshape([BATCH, -1]);
    return {
      states: unit(last),
      logits: last.matmul(decoder.unembedding(pass).slice(0, 0, this.items), { transposeB: true }),
    };
  }

  loss({ tokens, twins, on, next, users }: Traced, pass: Pass, twinned: boolean): Tensor {
    const own = this.read({ tokens, on }, pass);
    const plain = crossEntropy(own.logits, next).mean();
    if (!twinned) return plain;
    const other = this.read({ tokens: twins, on }, pass);
    const rows = pass.trace.iota(BATCH);
    const same = (ids: Tensor) => ids.reshape([-1, 1]).equal(ids).cast('float32');
    const { contrast, align } = twinLosses(own.states, other.states, same(rows).sub(same(users)).add(1));
    const recommending = plain.add(crossEntropy(other.logits, next).mean()).div(2);
    return recommending.add(contrast.mul(this.options.contrast)).add(align.mul(this.options.align));
  }
}
