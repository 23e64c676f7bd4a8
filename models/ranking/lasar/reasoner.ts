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

/** The symmetric divergence between states and their anchors, each taken as logits. No gradient goes to the anchors. */
export function symmetricKl(states: Tensor, anchors: Tensor): Tensor {
  const detached = anchors.stopGradient();
  return klDivergence(states, detached).add(klDivergence(detached, states)).div(2);
}

/** REINFORCE on the depth that was drawn. `advantage` is its reward, less the baseline and the cost of its steps. */
export function depthLoss(logits: Tensor, depths: Tensor, advantage: Tensor, entropyWeight = ENTROPY_WEIGHT): Tensor {
  const negativeEntropy = logits.softmax().mul(logits.logSoftmax()).sum({ axis: 1 });
  return crossEntropy(logits, depths.sub(1)).mul(advantage).add(negativeEntropy.mul(entropyWeight));
}

/** Which of `steps` each row takes. */
export const activeStepMask = (depths: readonly number[], steps = Math.max(1, ...depths)) =>
  float32Rows(depths.map((depth) => range(steps).map((step) => Number(step < depth))));

/** What stands between a prompt and its answer: the depth head, the silent steps, and the losses that teach them. */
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

  /** The logits of the depths from 1 up. */
  depthLogits({ last }: Traced, pass: Pass): Tensor {
    return this.#depthHead.forward(last, pass.within('depth'));
  }

  /** From the context after a prompt to that after the closing mark. `states` is [batch, steps, width]. */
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

  /** The control: each step writes the likeliest code, and the next reads it. */
  writeRationale(context: Traced, active: Tensor, pass: Pass): Traced {
    const { idDecoder } = this.recommender;
    return this.think(context, active, pass, (state, step) => {
      const level = step % idDecoder.shape.levels;
      return idDecoder.embed(idDecoder.logits(state, level, pass).argmax().add(idDecoder.firstToken(level)), pass);
    }).context;
  }

  /** Of `ids` [batch, choices, levels] after the `active` steps, with how far each of those is from its anchor. */
  score(batch: Traced, pass: Pass) {
    const prompt = this.recommender.encodePrompts(batch, pass);
    const { context, states } = this.think(prompt, batch.active, pass);
    return {
      logProbs: this.recommender.idDecoder.scoreIds(context, batch.ids, pass),
      gaps: symmetricKl(states, batch.anchors),
      depthLogits: this.depthLogits(prompt, pass),
    };
  }

  /** Stage 2. Each example takes as many steps as its rationale has segments. */
  latentLoss(batch: Traced, pass: Pass): Tensor {
    const { logProbs, gaps, depthLogits } = this.score(batch, pass);
    const { active, depths } = batch;
    const alignment = gaps.mul(active).sum({ axis: 1 }).div(depths.cast('float32'));
    const depth = crossEntropy(depthLogits, depths.sub(1));
    return alignment
      .mul(this.options.align)
      .add(depth.mul(this.options.depth))
      .sub(logProbs.sum({ axis: [1, 2] }))
      .mean();
  }

  /** Stage 3. A batch makes one update, so the policy that drew the candidates is the present one. */
  policyLoss(batch: Traced, pass: Pass): Tensor {
    const { logProbs: candidateLogProbs, gaps, depthLogits } = this.score(batch, pass);
    const { depths, advantages, reference, present, gain } = batch;
    const logProbs = candidateLogProbs.reshape([-1, candidateLogProbs.shape[2]]);
    const { terms } = POLICY_LOSS.terms(
      { logProbs, mask: pass.trace.constant(1).broadcastTo(logProbs.shape) },
      { old: logProbs.stopGradient(), advantage: advantages, reference: reference.reshape(logProbs.shape) },
    );
    const objective = terms.reshape(present.shape).mul(present).mean({ axis: 1 });
    const finalDivergence = gaps.mul(oneHot(depths.sub(1), gaps.shape[1])).sum({ axis: 1 });
    return finalDivergence
      .mul(this.options.align)
      .add(depthLoss(depthLogits, depths, gain))
      .sub(objective)
      .mean();
  }
}
