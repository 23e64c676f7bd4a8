import type { Compute, Workspace } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { padded } from '../../models/language/packing.js';
import { Pass, variablesOf } from '../../models/layer.js';
import { createOptimizer } from '../../models/optimizers.js';
import { mapValues, pickBy, withPrefix } from '../../shared/records.js';
import { float32, type Tensors, zeros } from '../../shared/tensor.js';
import { alignedRewards, groupEntropy, pairLoss } from './alignment.js';

/** What the critic is shown of one response: the reward model's last state, and the policy's at each token. */
export interface View {
  readonly own: readonly number[];
  readonly states: readonly (readonly number[])[];
}

/** The responses to one prompt, of which one should score above another. `alpha` is the weight of their entropy. */
export interface Ranking {
  readonly views: readonly View[];
  readonly best: number;
  readonly worst: number;
  readonly alpha: number;
}

interface Learning {
  learns(name: string): boolean;
  readonly lr: number;
  readonly optimizerState?: Tensors;
}

const TIME = symbolic('time');
const GRADIENT = 'gradient.';

/** R2M's block and head on the device. Neither the policy nor the reward model's backbone is within its reach. */
export class Critic {
  private constructor(
    private readonly workspace: Workspace,
    private readonly weights: Tensors,
    private readonly share: number,
  ) {}

  /** `share` is the weight of the reward model's own state. */
  static async load(compute: Compute, weights: Tensors, share: number): Promise<Critic> {
    return new Critic(await compute.load(weights), weights, share);
  }

  /** Runs `body` on each group in turn. Groups of one size share a graph. */
  async #each<Out extends string>(
    groups: readonly { views: readonly View[]; more?: Tensors }[],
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
      const marks = views.map(({ states }) => states.map(() => 1));
      const inputs = {
        ...more,
        own: float32(...padded(views.map(({ own }) => own))),
        states: float32(padded(flat, { atLeast: time * width })[0], [size, time, width]),
        mask: float32(...padded(marks, { atLeast: time })),
        share: float32([this.share], []),
      };
      const types = {
        ...inputs,
        states: { dtype: 'float32', shape: [size, TIME, width] },
        mask: { dtype: 'float32', shape: [size, TIME] },
      } as const;
      const step =
        steps.get(size) ??
        (this.workspace.step(types, (given, trace) => body(alignedRewards(given, new Pass(trace)), given, trace)) as (
          inputs: Tensors,
        ) => Promise<Tensors>);
      steps.set(size, step);
      results.push(await step(inputs));
    }
    return results;
  }

  async score(groups: readonly (readonly View[])[]): Promise<number[][]> {
    const scored = await this.#each(
      groups.map((views) => ({ views })),
      (rewards) => ({ rewards }),
    );
    return scored.map(({ rewards }) => Array.from(rewards.data));
  }

  /** One step of Adam down the mean loss over `rankings`, for the tensors that `learns` picks. */
  async learn(rankings: readonly Ranking[], { learns, lr, optimizerState }: Learning) {
    const { workspace } = this;
    const specs = mapValues(
      pickBy(this.weights, (_, name) => learns(name)),
      ({ dtype, shape }) => ({ dtype, shape, role: 'trainable' as const }),
    );
    const optimizer = createOptimizer({ name: 'adam', lr }, specs);
    await workspace.write({ ...optimizer.state, ...optimizerState, ...withPrefix(GRADIENT, mapValues(specs, zeros)) });
    const groups = rankings.map(({ views, best, worst, alpha }) => ({
      views,
      more: {
        pair: float32(views.map((_, i) => Number(i === best) - Number(i === worst))),
        ofPair: float32([(1 - alpha) / rankings.length], []),
        ofEntropy: float32([alpha / rankings.length], []),
      },
    }));
    await this.#each(groups, (rewards, { pair, ofPair, ofEntropy }, trace) => {
      const loss = pairLoss(rewards, pair).mul(ofPair).add(groupEntropy(rewards).mul(ofEntropy));
      for (const [name, slope] of Object.entries(gradients(loss, variablesOf(trace, specs))))
        trace.assign(GRADIENT + name, trace.variable(GRADIENT + name).add(slope));
      return {};
    });
    await workspace.step({}, (_, trace) =>
      optimizer.follow(mapValues(specs, (_spec, name) => trace.variable(GRADIENT + name))),
    )({});
    return {
      weights: await workspace.read(Object.keys(this.weights)),
      optimizerState: await workspace.read(Object.keys(optimizer.state)),
    };
  }
}
