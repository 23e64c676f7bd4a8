import { maskLogits, softplus, type Tensor } from '../../../../kernels/index.js';
import type { ParameterSpec, ParameterSpecs, Pass } from '../../../../models/index.js';

// R2M, from "Real-Time Aligned Reward Model beyond Semantics", arXiv 2601.22664.

/** One head of cross-attention, and the scoring head. `output` starts at 0, so that an untrained block reorders nothing. */
export function rewardHeadSpecs(widths: { reward: number; policy: number; block: number }): ParameterSpecs {
  const matrix = (inputs: number, outputs: number, deviation: number): ParameterSpec => ({
    dtype: 'float32',
    shape: [inputs, outputs],
    role: 'trainable',
    initial: (random) => deviation * random.normal(),
  });
  const { reward, policy, block } = widths;
  return {
    'query.weight': matrix(reward, block, reward ** -0.5),
    'key.weight': matrix(policy, block, policy ** -0.5),
    'value.weight': matrix(policy, block, policy ** -0.5),
    'output.weight': matrix(block, reward, 0),
    'head.weight': matrix(reward, 1, 0),
  };
}

/** The weight of the reward model's own state, `elapsed` of the way through the run. */
export const ownStateWeight = (elapsed: number, floor: number) =>
  Math.max(Math.cos(Math.PI * elapsed) / 2 + 1 / 2, floor);

export interface RewardHeadInputs {
  /** The reward model's last state. [responses, its width] */
  readonly own: Tensor;
  /** The policy's state at each token. [responses, time, its width] */
  readonly states: Tensor;
  /** 0 on padding. [responses, time] */
  readonly mask: Tensor;
  /** The weight of `own` against the attention's output, as a scalar. */
  readonly ownWeight: Tensor;
}

/** The head's score of a mix of the reward model's own state and its attention over the policy's. [responses] */
export function alignedRewards({ own, states, mask, ownWeight }: RewardHeadInputs, pass: Pass): Tensor {
  const [query, key, value, output, head] = ['query', 'key', 'value', 'output', 'head'].map((name) =>
    pass.get(`${name}.weight`),
  );
  // With one query, it is cheaper to bring that to the states than to project every state.
  const projectedQuery = own.matmul(query).matmul(key, { transposeB: true });
  const [responses, time] = mask.shape;
  const logits = states
    .mul(projectedQuery.reshape([responses, 1, -1]))
    .sum({ axis: -1 })
    .mul((query.shape[1] as number) ** -0.5);
  const attended = states.mul(maskLogits(logits, mask).softmax().reshape([responses, time, 1])).sum({ axis: 1 });
  const attentionOutput = attended.matmul(value).matmul(output);
  return attentionOutput.add(own.sub(attentionOutput).mul(ownWeight)).matmul(head).reshape([-1]);
}

/** `pair` is 1 at the best response and -1 at the worst. */
export const pairLoss = (rewards: Tensor, pair: Tensor) => softplus(rewards.mul(pair).sum().neg());

/** The entropy of a softmax over a group's standardised rewards. */
export function groupEntropy(rewards: Tensor): Tensor {
  const centred = rewards.sub(rewards.mean());
  const variance = centred
    .square()
    .sum()
    .div((rewards.shape[0] as number) - 1);
  // The square root has no finite gradient at 0.
  const logProbs = centred.div(variance.maximum(1e-24).sqrt().add(1e-6)).logSoftmax();
  return logProbs.exp().mul(logProbs).sum().neg();
}
