import { logSumExp } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { Pass } from '../nn/layer.js';
import { treeAttention } from './attention.js';
import type { Decoder } from './decoder.js';
import type { PackedBatch } from './packing.js';

/** A model's outputs on given answers, as traced tensors. A step computes only those that it uses. */
export interface Scores {
  /** The log-probability of each answer's tokens, and 0 past its end. [sequences, answer] */
  readonly logProbs: Tensor;
  /** 1 on an answer's tokens. [sequences, answer] */
  readonly mask: Tensor;
  /** The last-layer state from which each token is predicted. [sequences, answer, width] */
  readonly states: Tensor;
  /** The logits at each scored position. Answers with a common prefix share theirs. [scored, vocabulary] */
  readonly logits: Tensor;
  /** Rearranges one value for each scored position by sequence, with 0 past an answer's end. [sequences, answer] */
  byToken(values: Tensor): Tensor;
  /** The log-probabilities of alternative tokens at each position. [sequences, answer, choices] */
  logProbsOf(choices: Tensor): Tensor;
}

export function traceScores(decoder: Decoder, batch: Traced<keyof PackedBatch>, pass: Pass): Scores {
  const { tokens, positions, ends, scored, at, targets, mask } = batch;
  const scoredStates = decoder.states(decoder.embed(tokens, pass), positions, treeAttention(ends), pass).gather(scored);
  const states = scoredStates.gather(at);
  const unembedding = decoder.unembedding(pass);
  const logits = scoredStates.matmul(unembedding, { transposeB: true });
  // A target's logit is worked out again from its row, since picking it out would make a gradient as large as `logits`.
  const targetLogits = states.mul(unembedding.gather(targets)).sum({ axis: -1 });
  const normaliser = logSumExp(logits).reshape([-1]).gather(at);
  return {
    logProbs: targetLogits.sub(normaliser).mul(mask),
    mask,
    states,
    logits,
    byToken: (values) => values.gather(at).mul(mask),
    logProbsOf: (choices) =>
      states
        .reshape([...at.shape, 1, -1])
        .mul(unembedding.gather(choices))
        .sum({ axis: -1 })
        .sub(normaliser.reshape([...at.shape, 1])),
  };
}
