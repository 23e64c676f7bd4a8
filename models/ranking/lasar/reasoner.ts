import { concat, crossEntropy, klDivergence, oneHot } from '../../../kernels/graph/functions.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { float32Rows } from '../../../shared/tensor/rows.js';
import { collectParameterSpecs, type Layer, type ParameterSpecs, type Pass, sequential } from '../../nn/layer.js';
import { linear } from '../../nn/layers.js';
import { tokenLoss } from '../../training/policy-gradient.js';
import { DecoderState, runLatentSteps } from '../generative/decoder-state.js';
import { THINK_END_TOKEN } from '../generative/id-decoder.js';
import type { GenerativeRecommender } from '../generative/recommender.js';
import type { LasarOptions } from './options.js';

const POLICY_LOSS = tokenLoss('rollout', [0.2, 0.2], 0.01);
const ENTROPY_WEIGHT = 0.001;

/**
 * The symmetric KL divergence between latent states and their anchors, each treated as logits. The anchors get no
 * gradient.
 */
export function symmetricKl(states: Tensor, anchors: Tensor): Tensor {
  const detached = anchors.stopGradient();
  return klDivergence(states, detached).add(klDivergence(detached, states)).div(2);
}

/**
 * REINFORCE for the sampled depths, with an entropy bonus. `advantage` is the reward, less the baseline and the cost of
 * the steps.
 */
export function depthLoss(logits: Tensor, depths: Tensor, advantage: Tensor, entropyWeight = ENTROPY_WEIGHT): Tensor {
  const negativeEntropy = logits.softmax().mul(logits.logSoftmax()).sum({ axis: 1 });
  return crossEntropy(logits, depths.sub(1)).mul(advantage).add(negativeEntropy.mul(entropyWeight));
}

/** A mask [batch, steps] of the latent steps that each row takes. */
export const activeStepMask = (depths: readonly number[], steps = Math.max(1, ...depths)) =>
  float32Rows(depths.map((depth) => range(steps).map((step) => Number(step < depth))));

/** LASAR's reasoning between a prompt and its answer: the depth head, the latent steps, and their losses. */
export class LatentReasoner {
  readonly tensors: ParameterSpecs;
  readonly #depthHead: Layer;

  constructor(
    private readonly options: LasarOptions,
    private readonly recommender: GenerativeRecommender,
  ) {
    const { width, maxDepth } = options;
    this.#depthHead = sequential({
      hidden: linear(width, width),
      tanh: (x) => x.tanh(),
      output: linear(width, maxDepth),
    });
    this.tensors = collectParameterSpecs({ depth: this.#depthHead });
  }

  /** The logits of taking 1, 2, ... `maxDepth` latent steps, from the prompt's last state. */
  depthLogits({ last }: Traced, pass: Pass): Tensor {
    return this.#depthHead.forward(last, pass.within('depth'));
  }

  /**
   * Takes the `active` latent steps after a prompt, and then reads the end-of-reasoning token. Returns the context from
   * which IDs are generated, and the latent `states` [batch, steps, width].
   */
  think({ last, ...cache }: Traced, active: Tensor, pass: Pass, feed?: Parameters<typeof runLatentSteps>[3]) {
    const { idDecoder } = this.recommender;
    const [batch] = last.shape;
    const decoderState = new DecoderState(idDecoder.decoder, pass, cache);
    const states = runLatentSteps(decoderState, last, active, feed).map((state) => state.reshape([batch, 1, -1]));
    const constantColumn = (value: number, dtype?: 'int32') =>
      pass.trace.constant(value, dtype).broadcastTo([batch, 1]);
    const finalState = decoderState.append(
      idDecoder.embed(constantColumn(THINK_END_TOKEN, 'int32'), pass),
      constantColumn(1),
    );
    return {
      context: { ...decoderState.cache, last: finalState.reshape(last.shape) } as Traced,
      states: concat(states, 1),
    };
  }

  /** The ablation with explicit reasoning: each step emits the likeliest code, and the next step reads its token. */
  writeRationale(context: Traced, active: Tensor, pass: Pass): Traced {
    const { idDecoder } = this.recommender;
    return this.think(context, active, pass, (state, step) => {
      const level = step % idDecoder.shape.levels;
      return idDecoder.embed(idDecoder.logits(state, level, pass).argmax().add(idDecoder.firstToken(level)), pass);
    }).context;
  }

  /**
   * The log-probabilities of `ids` [batch, candidates, levels] after the latent steps, and each step's divergence from
   * its anchor.
   */
  score(batch: Traced, pass: Pass) {
    const prompt = this.recommender.encodePrompts(batch, pass);
    const { context, states } = this.think(prompt, batch.active, pass);
    return {
      logProbs: this.recommender.idDecoder.scoreIds(context, batch.ids, pass),
      anchorDivergences: symmetricKl(states, batch.anchors),
      depthLogits: this.depthLogits(prompt, pass),
    };
  }

  /**
   * Stage 2: the ID's cross-entropy, the mean alignment of all steps, and the depth head's cross-entropy. An example
   * takes one step for each segment of its rationale.
   */
  latentLoss(batch: Traced, pass: Pass): Tensor {
    const { logProbs, anchorDivergences, depthLogits } = this.score(batch, pass);
    const { active, depths } = batch;
    const alignment = anchorDivergences.mul(active).sum({ axis: 1 }).div(depths.cast('float32'));
    const depth = crossEntropy(depthLogits, depths.sub(1));
    return alignment
      .mul(this.options.align)
      .add(depth.mul(this.options.depth))
      .sub(logProbs.sum({ axis: [1, 2] }))
      .mean();
  }

  /**
   * Stage 3: GRPO on the candidates, alignment of the last step only, and REINFORCE on the depth. Each batch is used
   * for one update, so the old policy is the current one.
   */
  policyLoss(batch: Traced, pass: Pass): Tensor {
    const { logProbs: candidateLogProbs, anchorDivergences, depthLogits } = this.score(batch, pass);
    const { depths, advantages, reference, candidateMask, depthAdvantage } = batch;
    const logProbs = candidateLogProbs.reshape([-1, candidateLogProbs.shape[2]]);
    const { terms } = POLICY_LOSS.terms(
      { logProbs, mask: pass.trace.constant(1).broadcastTo(logProbs.shape) },
      { old: logProbs.stopGradient(), advantage: advantages, reference: reference.reshape(logProbs.shape) },
    );
    const objective = terms.reshape(candidateMask.shape).mul(candidateMask).mean({ axis: 1 });
    const finalDivergence = anchorDivergences.mul(oneHot(depths.sub(1), anchorDivergences.shape[1])).sum({ axis: 1 });
    return finalDivergence
      .mul(this.options.align)
      .add(depthLoss(depthLogits, depths, depthAdvantage))
      .sub(objective)
      .mean();
  }
}
