import { concat, crossEntropy, klDivergence, oneHot } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { type Layer, type ParameterSpecs, type Pass, sequential, tensorsOf } from '../../models/layer.js';
import { linear } from '../../models/layers.js';
import { range } from '../../shared/records.js';
import { float32Rows } from '../../shared/tensor-rows.js';
import type { Recommender } from '../generative/recommender.js';
import { latentLoop, Stream } from '../generative/stream.js';
import { CLOSE } from '../generative/writer.js';
import { tokenLoss } from '../rl/losses.js';
import type { Options } from './options.js';

const POLICY = tokenLoss('rollout', [0.2, 0.2], 0.01);
const ENTROPY = 0.001;

/** The symmetric divergence between states and their anchors, each taken as logits. No gradient goes to the anchors. */
export function gap(states: Tensor, anchors: Tensor): Tensor {
  const held = anchors.stopGradient();
  return klDivergence(states, held).add(klDivergence(held, states)).div(2);
}

/** REINFORCE on the depth that was drawn. `gain` is its reward, less the baseline and the cost of its steps. */
export function depthLoss(logits: Tensor, depths: Tensor, gain: Tensor, entropyWeight = ENTROPY): Tensor {
  const negativeEntropy = logits.softmax().mul(logits.logSoftmax()).sum({ axis: 1 });
  return crossEntropy(logits, depths.sub(1)).mul(gain).add(negativeEntropy.mul(entropyWeight));
}

/** Which of `steps` each row takes. */
export const activeFor = (depths: readonly number[], steps = Math.max(1, ...depths)) =>
  float32Rows(depths.map((depth) => range(steps).map((step) => Number(step < depth))));

/** What stands between a prompt and its answer: the depth head, the silent steps, and the losses that teach them. */
export class Reasoner {
  readonly tensors: ParameterSpecs;
  readonly #head: Layer;

  constructor(
    private readonly options: Options,
    private readonly recommender: Recommender,
  ) {
    const { width, maxDepth } = options;
    this.#head = sequential({ hidden: linear(width, width), tanh: (x) => x.tanh(), output: linear(width, maxDepth) });
    this.tensors = tensorsOf({ depth: this.#head });
  }

  /** The logits of the depths from 1 up. */
  depthLogits({ last }: Traced, pass: Pass): Tensor {
    return this.#head.forward(last, pass.within('depth'));
  }

  /** From the context after a prompt to that after the closing mark. `states` is [batch, steps, width]. */
  think({ last, ...cache }: Traced, active: Tensor, pass: Pass, feed?: Parameters<typeof latentLoop>[3]) {
    const { writer } = this.recommender;
    const [batch] = last.shape;
    const stream = new Stream(writer.decoder, pass, cache);
    const states = latentLoop(stream, last, active, feed).map((state) => state.reshape([batch, 1, -1]));
    const everyRow = (value: number, dtype?: 'int32') => pass.trace.constant(value, dtype).broadcastTo([batch, 1]);
    const closed = stream.append(writer.embed(everyRow(CLOSE, 'int32'), pass), everyRow(1));
    return { context: { ...stream.cache, last: closed.reshape(last.shape) } as Traced, states: concat(states, 1) };
  }

  /** The control: each step writes the likeliest code, and the next reads it. */
  write(context: Traced, active: Tensor, pass: Pass): Traced {
    const { writer } = this.recommender;
    return this.think(context, active, pass, (state, step) => {
      const level = step % writer.shape.levels;
      return writer.embed(writer.logits(state, level, pass).argmax().add(writer.firstToken(level)), pass);
    }).context;
  }

  /** Of `ids` [batch, choices, levels] after the `active` steps, with how far each of those is from its anchor. */
  score(batch: Traced, pass: Pass) {
    const prompt = this.recommender.read(batch, pass);
    const { context, states } = this.think(prompt, batch.active, pass);
    return {
      logProbs: this.recommender.writer.scoreAfter(context, batch.ids, pass),
      gaps: gap(states, batch.anchors),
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
    const { logProbs: all, gaps, depthLogits } = this.score(batch, pass);
    const { depths, advantages, reference, present, gain } = batch;
    const logProbs = all.reshape([-1, all.shape[2]]);
    const { terms } = POLICY.terms(
      { logProbs, mask: pass.trace.constant(1).broadcastTo(logProbs.shape) },
      { old: logProbs.stopGradient(), advantage: advantages, reference: reference.reshape(logProbs.shape) },
    );
    const objective = terms.reshape(present.shape).mul(present).mean({ axis: 1 });
    const finalGap = gaps.mul(oneHot(depths.sub(1), gaps.shape[1])).sum({ axis: 1 });
    return finalGap
      .mul(this.options.align)
      .add(depthLoss(depthLogits, depths, gain))
      .sub(objective)
      .mean();
  }
}
