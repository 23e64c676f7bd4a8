import type { Compute, Workspace } from '../../../../kernels/engine.js';
import { gradients } from '../../../../kernels/graph/autodiff.js';
import { symbolic } from '../../../../kernels/graph/shape.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../../../kernels/graph/trace.js';
import { padRows } from '../../../../models/language/packing.js';
import { Pass, traceVariables } from '../../../../models/nn/layer.js';
import { createOptimizer } from '../../../../models/training/optimizers.js';
import { mapValues, pickBy, withPrefix } from '../../../../shared/objects.js';
import { float32, type Tensors, zeros } from '../../../../shared/tensor/tensor.js';
import { alignedRewards, groupEntropy, pairLoss } from './cross-attention.js';

/** What the critic is shown of one response: the reward model's last state, and the policy's at each token. */
export interface ResponseStates {
  readonly own: readonly number[];
  readonly states: readonly (readonly number[])[];
}

/** The responses to one prompt, of which one should score above another. `alpha` is the weight of their entropy. */
export interface PreferenceGroup {
  readonly views: readonly ResponseStates[];
  readonly best: number;
  readonly worst: number;
  readonly alpha: number;
}

interface HeadTrainOptions {
  isTrainable(name: string): boolean;
  readonly lr: number;
  readonly optimizerState?: Tensors;
}

const TIME = symbolic('time');
const GRADIENT_PREFIX = 'gradient.';

/** R2M's block and head on the device. Neither the policy nor the reward model's backbone is within its reach. */
export class RewardHead {
  private constructor(
    private readonly workspace: Workspace,
    private readonly weights: Tensors,
    private readonly ownStateWeight: number,
  ) {}

  /** `ownStateWeight` is the weight of the reward model's own state. */
  static async load(compute: Compute, weights: Tensors, ownStateWeight: number): Promise<RewardHead> {
    return new RewardHead(await compute.load(weights), weights, ownStateWeight);
  }

  /** Runs `body` on each group in turn. Groups of one size share a graph. */
  async #runGroups<Out extends string>(
    groups: readonly { views: readonly ResponseStates[]; more?: Tensors }[],
    body: (rewards: Tensor, inputs: Traced, trace: Trace) => Traced<Out>,
  ): Promise<Tensors[]> {
    const steps = new Map<number, (inputs: Tensors) => Promise<Tensors>>();
    const results: Tensors[] = [];
    // One length for all, so that a back end which plans for each shape does so once.
    const time = Math.max(...groups.flatMap(({ views }) => views.map(({ states }) => states.length)));
    for (const { views, more } of groups) {
      const size = views.length;
      const width = views[0].states[0].length;
      const flat = views.map(({ states }) => states.flat());
      const maskRows = views.map(({ states }) => states.map(() => 1));
      const inputs = {
        ...more,
        own: float32(...padRows(views.map(({ own }) => own))),
        states: float32(padRows(flat, { atLeast: time * width })[0], [size, time, width]),
        mask: float32(...padRows(maskRows, { atLeast: time })),
        share: float32([this.ownStateWeight], []),
      };
      const types = {
        ...inputs,
        states: { dtype: 'float32', shape: [size, TIME, width] },
        mask: { dtype: 'float32', shape: [size, TIME] },
      } as const;
      const step =
        steps.get(size) ??
        (this.workspace.step(types, (traced, trace) =>
          body(alignedRewards(traced, new Pass(trace)), traced, trace),
        ) as (inputs: Tensors) => Promise<Tensors>);
      steps.set(size, step);
      results.push(await step(inputs));
    }
    return results;
  }

  async score(groups: readonly (readonly ResponseStates[])[]): Promise<number[][]> {
    const scored = await this.#runGroups(
      groups.map((views) => ({ views })),
      (rewards) => ({ rewards }),
    );
    return scored.map(({ rewards }) => Array.from(rewards.data));
  }

  /** One step of Adam down the mean loss over `preferences`, for the tensors that `isTrainable` picks. */
  async trainStep(preferences: readonly PreferenceGroup[], { isTrainable, lr, optimizerState }: HeadTrainOptions) {
    const { workspace } = this;
    const specs = mapValues(
      pickBy(this.weights, (_, name) => isTrainable(name)),
      ({ dtype, shape }) => ({ dtype, shape, role: 'trainable' as const }),
    );
    const optimizer = createOptimizer({ name: 'adam', lr }, specs);
    await workspace.write({
      ...optimizer.state,
      ...optimizerState,
      ...withPrefix(GRADIENT_PREFIX, mapValues(specs, zeros)),
    });
    const groups = preferences.map(({ views, best, worst, alpha }) => ({
      views,
      more: {
        pair: float32(views.map((_, i) => Number(i === best) - Number(i === worst))),
        ofPair: float32([(1 - alpha) / preferences.length], []),
        ofEntropy: float32([alpha / preferences.length], []),
      },
    }));
    await this.#runGroups(groups, (rewards, { pair, ofPair, ofEntropy }, trace) => {
      const loss = pairLoss(rewards, pair).mul(ofPair).add(groupEntropy(rewards).mul(ofEntropy));
      for (const [name, gradient] of Object.entries(gradients(loss, traceVariables(trace, specs))))
        trace.assign(GRADIENT_PREFIX + name, trace.variable(GRADIENT_PREFIX + name).add(gradient));
      return {};
    });
    await workspace.step({}, (_, trace) =>
      optimizer.applyGradients(mapValues(specs, (_spec, name) => trace.variable(GRADIENT_PREFIX + name))),
    )({});
    return {
      weights: await workspace.read(Object.keys(this.weights)),
      optimizerState: await workspace.read(Object.keys(optimizer.state)),
    };
  }
}
