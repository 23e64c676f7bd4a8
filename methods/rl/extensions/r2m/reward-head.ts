import { type Compute, symbolic, type Tensor, type Traced, type Workspace } from '../../../../kernels/index.js';
import { createOptimizer, GradientAccumulator, Pass, padRows } from '../../../../models/index.js';
import { float32, mapValues, pickBy, type Tensors } from '../../../index.js';
import { alignedRewards, groupEntropy, pairLoss } from './cross-attention.js';

/** What the head reads of one response: the reward model's last state, and the policy's at each token. */
export interface ResponseStates {
  readonly own: readonly number[];
  readonly states: readonly (readonly number[])[];
}

/** The responses to one prompt, of which one should score above another. `alpha` is the weight of their entropy. */
export interface PreferenceGroup {
  readonly responses: readonly ResponseStates[];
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

/** R2M's attention block and scoring head on the device. No gradient reaches the policy or the reward model's backbone. */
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
    groups: readonly { responses: readonly ResponseStates[]; extraInputs?: Tensors }[],
    body: (rewards: Tensor, inputs: Traced) => Traced<Out>,
  ): Promise<Tensors[]> {
    const steps = new Map<number, (inputs: Tensors) => Promise<Tensors>>();
    const results: Tensors[] = [];
    // One length for all, so that a back end which plans for each shape does so once.
    const time = Math.max(...groups.flatMap(({ responses }) => responses.map(({ states }) => states.length)));
    for (const { responses, extraInputs } of groups) {
      const size = responses.length;
      const width = responses[0].states[0].length;
      const flat = responses.map(({ states }) => states.flat());
      const maskRows = responses.map(({ states }) => states.map(() => 1));
      const inputs = {
        ...extraInputs,
        own: float32(...padRows(responses.map(({ own }) => own))),
        states: float32(padRows(flat, { atLeast: time * width })[0], [size, time, width]),
        mask: float32(...padRows(maskRows, { atLeast: time })),
        ownWeight: float32([this.ownStateWeight], []),
      };
      const types = {
        ...inputs,
        states: { dtype: 'float32', shape: [size, TIME, width] },
        mask: { dtype: 'float32', shape: [size, TIME] },
      } as const;
      const step =
        steps.get(size) ??
        (this.workspace.step(types, (traced, trace) => body(alignedRewards(traced, new Pass(trace)), traced)) as (
          inputs: Tensors,
        ) => Promise<Tensors>);
      steps.set(size, step);
      results.push(await step(inputs));
    }
    return results;
  }

  async score(groups: readonly (readonly ResponseStates[])[]): Promise<number[][]> {
    const scored = await this.#runGroups(
      groups.map((responses) => ({ responses })),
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
    const accumulator = new GradientAccumulator(specs);
    await workspace.write({
      ...optimizer.state,
      ...optimizerState,
      ...accumulator.initialState(),
    });
    const groups = preferences.map(({ responses, best, worst, alpha }) => ({
      responses,
      extraInputs: {
        pair: float32(responses.map((_, i) => Number(i === best) - Number(i === worst))),
        pairWeight: float32([(1 - alpha) / preferences.length], []),
        entropyWeight: float32([alpha / preferences.length], []),
      },
    }));
    await this.#runGroups(groups, (rewards, { pair, pairWeight, entropyWeight }) => {
      const loss = pairLoss(rewards, pair).mul(pairWeight).add(groupEntropy(rewards).mul(entropyWeight));
      accumulator.add(loss);
      return {};
    });
    await workspace.step({}, (_, trace) => accumulator.flush(trace, (sums) => optimizer.applyGradients(sums)))({});
    return {
      weights: await workspace.read(Object.keys(this.weights)),
      optimizerState: await workspace.read(Object.keys(optimizer.state)),
    };
  }
}
