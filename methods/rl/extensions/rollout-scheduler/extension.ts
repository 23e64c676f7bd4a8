import * as z from 'zod';
import { mean, range } from '../../../../shared/math.js';
import { SeededRandom } from '../../../../shared/random/seeded.js';
import { SettingError } from '../../../../shared/settings.js';
import { sampleStd } from '../../../toolkit/rl/advantages.js';
import type {
  AdvantageGroup,
  Counters,
  Experience,
  RlExtension,
  RlHooks,
  RolloutContext,
} from '../../../toolkit/rl/hooks.js';
import {
  BANDIT_TENSORS,
  type Bandit,
  type BatchStats,
  computeGain,
  createBandit,
  predictScores,
  trainBandit,
} from './bandit.js';

const fraction = z.number().min(0).max(1);

export const schedulerSchema = z.strictObject({
  /** Choose from the last rounds' rollouts, or within each fresh group. */
  mode: z.enum(['buffer', 'group']).default('buffer'),
  /** The other two are what the bandit must be compared with. */
  rule: z.enum(['learned', 'advantage', 'random']).default('learned'),
  /** Of each group. */
  keep: fraction.positive().default(0.5),
  /** In the buffer, the present one included. */
  rounds: z.int().min(1).max(64).default(4),
  /** The places in a choice from the buffer that go to others than the best. */
  explore: fraction.default(0.1),
  /** Clients average their networks, and credit a choice with the whole federation's gain. */
  shared: z.boolean().default(false),
});

type SchedulerOptions = z.output<typeof schedulerSchema>;

/** A rollout as an arm. Its advantage and log-probabilities stay as they were when it was sampled. */
export interface BufferedRollout {
  readonly experience: Experience;
  readonly round: number;
  /** Its reward and advantage, its group's mean and deviation, its length, and whether it was cut off. */
  readonly fixed: readonly number[];
  entropy: number;
  clipped: number;
  uses: number;
}

export interface SchedulerState {
  readonly bandit?: Bandit;
  readonly buffer: readonly BufferedRollout[];
  /** The last two choices, for later batches to judge. */
  readonly choices: readonly SelectionRecord[];
}

interface SelectionRecord {
  readonly round: number;
  readonly standing: BatchStats;
  readonly chosen: Parameters<typeof trainBandit>[2];
}

const toBatchStats = ({ ordinaryReward, ordinaryRollouts, entropy, tokens }: Counters): BatchStats => ({
  reward: ordinaryReward / ordinaryRollouts,
  entropy: entropy / tokens,
});

/** A client sees at once what its last choice has earned. */
function localGain({ counters }: RolloutContext, choices: readonly SelectionRecord[]) {
  const last = choices.at(-1);
  return last && { ...last, gain: computeGain(last.standing, toBatchStats(counters)) };
}

/** The federation's gain is known only once the next round has closed, so it comes a round later. */
function sharedGain({ client, broadcast: { gain } }: RolloutContext, choices: readonly SelectionRecord[]) {
  const selection = choices.find(({ round }) => round === client.round - 2);
  return selection && gain && { ...selection, gain: gain[0] };
}

/** What the server adds for a shared network. */
const sharedBanditHooks = (hooks: RlHooks, seed: number): Partial<RlHooks> => {
  const initialWeights = () => createBandit(new SeededRandom(seed, 'scheduler')).weights;
  return {
    sharedWeights: {
      ...hooks.sharedWeights,
      scheduler: { specsFor: () => BANDIT_TENSORS, startFor: async () => initialWeights() },
    },
    updateBroadcast(broadcast, counters) {
      const { standing: before, gain: _, ...otherStats } = hooks.updateBroadcast(broadcast, counters);
      const current = toBatchStats(counters);
      const gain = before && [computeGain({ reward: before[0], entropy: before[1] }, current)];
      return { ...otherStats, standing: [current.reward, current.entropy], ...(gain && { gain }) };
    },
  };
};

function toBufferedRollouts(
  { experiences, rewards }: AdvantageGroup,
  round: number,
  maxTokens: number,
): BufferedRollout[] {
  const groupStats = [mean(rewards), sampleStd(rewards)];
  return experiences.map((experience, i) => {
    const { advantage, answer, finished = true, entropy = 0 } = experience;
    const fixed = [rewards[i], advantage, ...groupStats, answer.length / maxTokens, Number(!finished)];
    return { experience, round, fixed, entropy: entropy / answer.length, clipped: 0, uses: 0 };
  });
}

/** The positions of the `increment` best scores, of which a share gives way to others at random. So do ties. In order. */
export function pickTopWithExploration(
  scores: ArrayLike<number>,
  count: number,
  explore: number,
  random: SeededRandom,
): number[] {
  const ranked = random.shuffled(range(scores.length)).sort((a, b) => scores[b] - scores[a]);
  const greedyCount = count - Math.round(explore * count);
  return [...ranked.slice(0, greedyCount), ...random.sample(ranked.slice(greedyCount), count - greedyCount)].sort(
    (a, b) => a - b,
  );
}

/** After CBS, "Contextual Rollout Bandits for Reinforcement Learning with Verifiable Rewards", arXiv 2602.08499. */
export const withScheduler =
  ({ mode, rule, keep, rounds, explore, shared }: SchedulerOptions): RlExtension =>
  (hooks, { job, averaged }) => {
    if (shared && !(averaged && rule === 'learned'))
      throw new SettingError(
        ['method', 'scheduler', 'shared'],
        averaged ? 'only a learned rule has a network to share.' : 'these agents average no weights.',
      );
    const getSchedulerState = ({ memory }: RolloutContext) =>
      (memory.schedule ?? { buffer: [], choices: [] }) as SchedulerState;
    return {
      ...(shared && sharedBanditHooks(hooks, job.seed)),
      async selectExperiences(context, groups) {
        const { round, compute } = context.client;
        const random = context.random.fork('scheduler');
        const { counters } = context;
        const fresh = groups.map((group) => toBufferedRollouts(group, round, job.sampling.maxTokens));
        let { bandit, buffer, choices } = getSchedulerState(context);
        const entries = [...buffer.filter((entry) => round - entry.round < rounds), ...fresh.flat()];
        if (fresh.length === 0) return [];

        if (rule === 'learned') bandit ??= createBandit(random.fork('weights'));
        if (bandit && shared) bandit = { ...bandit, weights: context.sharedWeights.scheduler };
        const feedback = (shared ? sharedGain : localGain)(context, choices);
        if (bandit && feedback) bandit = await trainBandit(compute, bandit, feedback.chosen, feedback.gain);
        if (bandit && shared) context.sharedWeights.scheduler = bandit.weights;
        const features = entries.map(({ fixed, entropy, clipped, uses, round: sampledRound }) => [
          ...fixed,
          entropy,
          clipped,
          uses / rounds,
          (round - sampledRound) / rounds,
        ]);
        const scores = bandit
          ? await predictScores(compute, bandit, features)
          : entries.map(({ experience }) => (rule === 'advantage' ? Math.abs(experience.advantage) : 0));

        let offset = 0;
        const pickWithinGroup = ({ length }: readonly BufferedRollout[]) => {
          const first = offset;
          offset += length;
          return pickTopWithExploration(scores.slice(first, offset), Math.ceil(keep * length), 0, random).map(
            (i) => first + i,
          );
        };
        const selectedIndices =
          mode === 'group'
            ? fresh.flatMap(pickWithinGroup)
            : pickTopWithExploration(scores, fresh.flat().length, explore, random);
        for (const i of selectedIndices) entries[i].uses++;
        const chosen = selectedIndices.map((i) => ({
          features: features[i],
          advantage: entries[i].experience.advantage,
        }));
        context.increment('reused', selectedIndices.filter((i) => entries[i].round < round).length);
        context.increment('chosen', selectedIndices.length);
        context.memory.schedule = {
          bandit,
          buffer: mode === 'buffer' ? entries : [],
          choices: bandit ? [...choices.slice(-1), { round, standing: toBatchStats(counters), chosen }] : [],
        };
        return selectedIndices.map((i) => entries[i].experience);
      },
      onExperience(context, experience, { entropy, clipped }) {
        const entry = getSchedulerState(context).buffer.find((each) => each.experience === experience);
        if (entry) Object.assign(entry, { entropy, clipped });
      },
      counterNames: [...hooks.counterNames, 'reused', 'chosen'],
      serverMetrics: (counters, ...rest) => ({
        ...hooks.serverMetrics(counters, ...rest),
        reused: counters.reused / counters.chosen,
      }),
    };
  };
