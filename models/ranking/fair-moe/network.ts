import { BATCH } from '../../../datasets/symbolic-batch-size.js';
import { crossEntropy, l2Normalize } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { pickBy } from '../../../shared/objects.js';
import { buildScratchConfig, parseArchitecture } from '../../language/architecture.js';
import { treeAttention } from '../../language/attention.js';
import { createDecoder } from '../../language/decoder.js';
import type { Pass } from '../../nn/layer.js';
import { pairedInfoNce } from '../../nn/losses.js';
import { floatInput, intInput } from '../input-specs.js';
import { withExperts } from './experts.js';
import type { FairMoeOptions } from './options.js';
import type { PromptTokenizer } from './prompts.js';

const TEMPERATURE = 0.1;

/**
 * The two losses that pull twins' unit-length states together. InfoNCE stops pulling once twins are each other's
 * nearest, and the cosine distance closes the rest. `allowed` masks out the negatives that come from the same user.
 */
export const counterfactualLosses = (states: Tensor, twins: Tensor, allowed: Tensor, temperature = TEMPERATURE) => ({
  contrast: pairedInfoNce(states, twins, temperature, allowed),
  align: states.mul(twins).sum({ axis: 1 }).mean().neg().add(1),
});

/**
 * A Llama decoder over the template's tokens. If it is `adapted`, only LoRA experts on its query and value projections
 * train. Otherwise all of it trains, which is how the frozen base is made.
 */
export class FairMoeNetwork {
  readonly tensors;
  readonly constants;
  readonly inputs;
  readonly #buildDecoder;

  constructor(
    private readonly options: FairMoeOptions,
    private readonly template: PromptTokenizer,
    private readonly items: number,
    adapted: boolean,
  ) {
    const sizes = { ...options, name: 'llama' as const, context: template.length, tokenizer: { merges: [] } };
    const architecture = parseArchitecture(buildScratchConfig(sizes, template.vocabularySize), 'model');
    const baseDecoder = createDecoder(architecture);
    const experts = options.experts ? 1 + template.attributes.length : 1;
    this.#buildDecoder = (activeExperts?: Tensor) =>
      adapted ? createDecoder(architecture, options, withExperts(experts, options, activeExperts)) : baseDecoder;
    this.tensors = pickBy(this.#buildDecoder().tensors, (_, name) => !adapted || !(name in baseDecoder.tensors));
    this.constants = baseDecoder.constants;
    const prompts = { tokens: intInput(BATCH, template.length), activeExperts: floatInput(BATCH, experts) };
    this.inputs = {
      prompts,
      training: { ...prompts, twins: prompts.tokens, nextItems: intInput(BATCH), users: intInput(BATCH) },
    };
  }

  /** The unit-length state at each prompt's last token, and the logits of the next item. */
  forward({ tokens, activeExperts }: Traced<'tokens' | 'activeExperts'>, pass: Pass): Traced<'states' | 'logits'> {
    const { trace } = pass;
    const { length } = this.template;
    const decoder = this.#buildDecoder(
      activeExperts
        .reshape([BATCH, 1, -1])
        .broadcastTo([BATCH, length, activeExperts.shape[1]])
        .reshape([-1, activeExperts.shape[1]]),
    );
    const positions = trace.iota(length).broadcastTo(tokens.shape);
    const ends = trace.constant(length, 'int32').broadcastTo([1, length]);
    const allStates = decoder.states(decoder.embed(tokens, pass), positions, treeAttention(ends), pass);
    const last = allStates
      .reshape([BATCH, length, -1])
      .slice(1, length - 1, length)
      .reshape([BATCH, -1]);
    return {
      states: l2Normalize(last),
      logits: last.matmul(decoder.unembedding(pass).slice(0, 0, this.items), { transposeB: true }),
    };
  }

  /** The next item's cross-entropy, averaged over a prompt and its twin, plus the two counterfactual losses. */
  loss({ tokens, twins, activeExperts, nextItems, users }: Traced, pass: Pass, useTwins: boolean): Tensor {
    const original = this.forward({ tokens, activeExperts }, pass);
    const originalLoss = crossEntropy(original.logits, nextItems).mean();
    if (!useTwins) return originalLoss;
    const counterfactual = this.forward({ tokens: twins, activeExperts }, pass);
    const rows = pass.trace.iota(BATCH);
    const equalityMask = (ids: Tensor) => ids.reshape([-1, 1]).equal(ids).cast('float32');
    const sameRowOrOtherUser = equalityMask(rows).sub(equalityMask(users)).add(1);
    const { contrast, align } = counterfactualLosses(original.states, counterfactual.states, sameRowOrOtherUser);
    const recommendationLoss = originalLoss.add(crossEntropy(counterfactual.logits, nextItems).mean()).div(2);
    return recommendationLoss.add(contrast.mul(this.options.contrast)).add(align.mul(this.options.align));
  }
}
