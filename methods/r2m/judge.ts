import type { TextRecord } from '../../datasets/texts.js';
import type { LoadedModel } from '../../models/language/loaded.js';
import type { Sequence } from '../../models/language/packing.js';
import { rewardsOf } from '../../models/language/reward.js';
import type { SeededRandom } from '../../shared/random.js';
import { mean } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { answersOf, judgedBy } from '../common/preferences.js';
import { finalTurns } from '../common/texts.js';
import { deviationOf } from '../rl/advantages.js';
import type { Turn } from '../rl/parts.js';
import type { Critic, View } from './critic.js';
import type { Options } from './options.js';

interface Answered {
  readonly record: TextRecord;
  readonly rollouts: readonly (Sequence & { readonly text: string })[];
}

/** The responses to one prompt, each with the reward model's state, which no update changes. */
type Read = readonly { readonly sequence: Sequence; readonly own: readonly number[] }[];

const TIED = 1e-6;

function asNoise(states: View['states'], random: SeededRandom): View['states'] {
  const centre = mean(states.flat());
  const deviation = deviationOf(states.flat());
  return states.map((state) => state.map(() => centre + deviation * random.normal()));
}

/** One client's reward model, for one round. */
export class Judge {
  readonly #seen: { read: Read; rewards: number[] }[] = [];

  constructor(
    private readonly options: Options,
    private readonly turn: Turn,
    private readonly backbone: LoadedModel,
    private readonly critic: Critic,
  ) {}

  async #read(groups: readonly Answered[]): Promise<Read[]> {
    const { backbone } = this;
    const judged = groups.flatMap(({ record, rollouts }) =>
      rollouts.map(({ text }) => judgedBy(backbone.model, record, text)),
    );
    const scored = await rewardsOf(backbone, judged);
    let next = 0;
    return groups.map(({ rollouts }) => rollouts.map((sequence) => ({ sequence, own: scored[next++].state })));
  }

  /** Through the policy as it is now. */
  async #views(groups: readonly Read[], random: SeededRandom): Promise<View[][]> {
    const { adapts, noise } = this.options;
    const { policy } = this.turn;
    const sequences = groups.flat().map(({ sequence }) => sequence);
    const unread = [new Array(policy.model.decoder.architecture.width).fill(0)];
    const all = adapts === 'all' ? await policy.states(sequences) : sequences.map(() => unread);
    const states = noise ? all.map((each) => asNoise(each, random)) : all;
    let next = 0;
    return groups.map((read) => read.map(({ own }) => ({ own, states: states[next++] })));
  }

  async score(groups: readonly Answered[]): Promise<number[][]> {
    const read = await this.#read(groups);
    const rewards = await this.critic.score(await this.#views(read, this.turn.random.fork('noise', this.#seen.length)));
    this.#seen.push(...read.map((each, i) => ({ read: each, rewards: rewards[i] })));
    return rewards;
  }

  /** Some of the client's own preferences, each with its chosen answer first. */
  #labelled(): Answered[] {
    const { client, policy, random } = this.turn;
    const pairs = client.data.train.records.filter(({ rejected }) => rejected !== undefined);
    return random
      .fork('pairs')
      .sample(pairs, this.options.labelledPairs)
      .map((record) => ({
        record,
        rollouts: answersOf(record).map((text) => ({
          ...finalTurns(policy.model, [{ ...record, answer: text }])[0],
          text,
        })),
      }));
  }

  /** Learns from its own rankings of the round's groups. */
  async adapt(): Promise<void> {
    const { adapts, alpha, lr } = this.options;
    const { memory, shared, random } = this.turn;
    if (adapts === 'nothing' || lr === 0) return;
    const ranked = [
      ...this.#seen
        .filter(({ rewards }) => deviationOf(rewards) >= TIED)
        .map(({ read, rewards }) => {
          const [best, worst] = [Math.max, Math.min].map((pick) => rewards.indexOf(pick(...rewards)));
          return { read, best, worst, alpha };
        }),
      ...(await this.#read(this.#labelled())).map((read) => ({ read, best: 0, worst: 1, alpha: 0 })),
    ];
    if (ranked.length === 0) return;
    const views = await this.#views(
      ranked.map(({ read }) => read),
      random.fork('noise', 'again'),
    );
    const { weights, optimizerState } = await this.critic.learn(
      ranked.map((ranking, i) => ({ ...ranking, views: views[i] })),
      {
        learns: (name) => adapts === 'all' || name === 'head.weight',
        lr,
        optimizerState: memory.critic as Tensors | undefined,
      },
    );
    shared.critic = weights;
    memory.critic = optimizerState;
  }
}
