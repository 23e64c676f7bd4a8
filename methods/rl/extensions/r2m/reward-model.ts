import type { TextRecord } from '../../../../datasets/text-records.js';
import { preferenceAnswers, tokenizeFinalTurns, tokenizeForReward } from '../../../../domains/language/tokenization.js';
import type { LoadedModel } from '../../../../models/language/loaded-model.js';
import type { Sequence } from '../../../../models/language/packing.js';
import { scoreWithRewardModel } from '../../../../models/language/reward-model.js';
import { mean } from '../../../../shared/math.js';
import type { SeededRandom } from '../../../../shared/random/seeded.js';
import type { Tensors } from '../../../../shared/tensor/tensor.js';
import { sampleStd } from '../../../toolkit/rl/advantages.js';
import type { RolloutContext } from '../../../toolkit/rl/hooks.js';
import type { R2mOptions } from './options.js';
import type { ResponseStates, RewardHead } from './reward-head.js';

interface TextRolloutGroup {
  readonly record: TextRecord;
  readonly rollouts: readonly (Sequence & { readonly text: string })[];
}

/** The responses to one prompt, each with the reward model's state, which no update changes. */
type EncodedGroup = readonly { readonly sequence: Sequence; readonly own: readonly number[] }[];

const TIE_THRESHOLD = 1e-6;

function replaceWithNoise(states: ResponseStates['states'], random: SeededRandom): ResponseStates['states'] {
  const average = mean(states.flat());
  const deviation = sampleStd(states.flat());
  return states.map((state) => state.map(() => average + deviation * random.normal()));
}

/** One client's reward model, for one round. */
export class RewardModel {
  readonly #scoredGroups: { read: EncodedGroup; rewards: number[] }[] = [];

  constructor(
    private readonly options: R2mOptions,
    private readonly context: RolloutContext,
    private readonly backbone: LoadedModel,
    private readonly head: RewardHead,
  ) {}

  async #encode(groups: readonly TextRolloutGroup[]): Promise<EncodedGroup[]> {
    const { backbone } = this;
    const sequences = groups.flatMap(({ record, rollouts }) =>
      rollouts.map(({ text }) => tokenizeForReward(backbone.model, record, text)),
    );
    const scored = await scoreWithRewardModel(backbone, sequences);
    let next = 0;
    return groups.map(({ rollouts }) => rollouts.map((sequence) => ({ sequence, own: scored[next++].state })));
  }

  /** Through the policy as it is now. */
  async #collectStates(groups: readonly EncodedGroup[], random: SeededRandom): Promise<ResponseStates[][]> {
    const { adapts, noise } = this.options;
    const { policy } = this.context;
    const sequences = groups.flat().map(({ sequence }) => sequence);
    const zeroStates = [new Array(policy.model.decoder.architecture.width).fill(0)];
    const policyStates = adapts === 'all' ? await policy.states(sequences) : sequences.map(() => zeroStates);
    const states = noise ? policyStates.map((each) => replaceWithNoise(each, random)) : policyStates;
    let next = 0;
    return groups.map((read) => read.map(({ own }) => ({ own, states: states[next++] })));
  }

  async score(groups: readonly TextRolloutGroup[]): Promise<number[][]> {
    const read = await this.#encode(groups);
    const rewards = await this.head.score(
      await this.#collectStates(read, this.context.random.fork('noise', this.#scoredGroups.length)),
    );
    this.#scoredGroups.push(...read.map((each, i) => ({ read: each, rewards: rewards[i] })));
    return rewards;
  }

  /** Some of the client's own preferences, each with its chosen answer first. */
  #sampleLabelledPairs(): TextRolloutGroup[] {
    const { client, policy, random } = this.context;
    const pairs = client.data.train.records.filter(({ rejected }) => rejected !== undefined);
    return random
      .fork('pairs')
      .sample(pairs, this.options.labelledPairs)
      .map((record) => ({
        record,
        rollouts: preferenceAnswers(record).map((text) => ({
          ...tokenizeFinalTurns(policy.model, [{ ...record, answer: text }])[0],
          text,
        })),
      }));
  }

  /** Learns from its own rankings of the round's groups. */
  async adapt(): Promise<void> {
    const { adapts, alpha, lr } = this.options;
    const { memory, sharedWeights, random } = this.context;
    if (adapts === 'nothing' || lr === 0) return;
    const preferences = [
      ...this.#scoredGroups
        .filter(({ rewards }) => sampleStd(rewards) >= TIE_THRESHOLD)
        .map(({ read, rewards }) => {
          const [best, worst] = [Math.max, Math.min].map((pick) => rewards.indexOf(pick(...rewards)));
          return { read, best, worst, alpha };
        }),
      ...(await this.#encode(this.#sampleLabelledPairs())).map((read) => ({ read, best: 0, worst: 1, alpha: 0 })),
    ];
    if (preferences.length === 0) return;
    const views = await this.#collectStates(
      preferences.map(({ read }) => read),
      random.fork('noise', 'again'),
    );
    const { weights, optimizerState } = await this.head.trainStep(
      preferences.map((preference, i) => ({ ...preference, views: views[i] })),
      {
        isTrainable: (name) => adapts === 'all' || name === 'head.weight',
        lr,
        optimizerState: memory.critic as Tensors | undefined,
      },
    );
    sharedWeights.critic = weights;
    memory.critic = optimizerState;
  }
}
