import { type LoadedModel, type Sequence, scoreWithRewardModel } from '../../../../models/index.js';
import {
  mean,
  type RolloutContext,
  type SeededRandom,
  sampleStd,
  type Tensors,
  type TextRecord,
  tokenizeFinalTurns,
  tokenizeForReward,
} from '../../../index.js';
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
  readonly #scoredGroups: { encoded: EncodedGroup; rewards: number[] }[] = [];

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

  /** Adds the hidden states of the policy as it is now. */
  async #collectStates(groups: readonly EncodedGroup[], random: SeededRandom): Promise<ResponseStates[][]> {
    const { adapts, noise } = this.options;
    const { policy } = this.context;
    const sequences = groups.flat().map(({ sequence }) => sequence);
    const zeroStates = [new Array(policy.model.decoder.architecture.width).fill(0)];
    const policyStates = adapts === 'all' ? await policy.states(sequences) : sequences.map(() => zeroStates);
    const states = noise ? policyStates.map((each) => replaceWithNoise(each, random)) : policyStates;
    let next = 0;
    return groups.map((encoded) => encoded.map(({ own }) => ({ own, states: states[next++] })));
  }

  async score(groups: readonly TextRolloutGroup[]): Promise<number[][]> {
    const encoded = await this.#encode(groups);
    const rewards = await this.head.score(
      await this.#collectStates(encoded, this.context.random.fork('noise', this.#scoredGroups.length)),
    );
    this.#scoredGroups.push(...encoded.map((each, i) => ({ encoded: each, rewards: rewards[i] })));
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
        rollouts: [record.answer ?? '', record.rejected ?? ''].map((text) => ({
          ...tokenizeFinalTurns(policy.model, [{ ...record, answer: text }])[0],
          text,
        })),
      }));
  }

  /** Trains the head on its own rankings of the round's groups, and on some of the client's labelled pairs. */
  async adapt(): Promise<void> {
    const { adapts, alpha, lr } = this.options;
    const { memory, sharedWeights, random } = this.context;
    if (adapts === 'nothing' || lr === 0) return;
    const preferences = [
      ...this.#scoredGroups
        .filter(({ rewards }) => sampleStd(rewards) >= TIE_THRESHOLD)
        .map(({ encoded, rewards }) => {
          const best = rewards.indexOf(Math.max(...rewards));
          const worst = rewards.indexOf(Math.min(...rewards));
          return { encoded, best, worst, alpha };
        }),
      ...(await this.#encode(this.#sampleLabelledPairs())).map((encoded) => ({ encoded, best: 0, worst: 1, alpha: 0 })),
    ];
    if (preferences.length === 0) return;
    const responses = await this.#collectStates(
      preferences.map(({ encoded }) => encoded),
      random.fork('noise', 'again'),
    );
    const { weights, optimizerState } = await this.head.trainStep(
      preferences.map((preference, i) => ({ ...preference, responses: responses[i] })),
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
