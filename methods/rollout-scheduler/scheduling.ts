import * as z from 'zod';
import { SeededRandom } from '../../shared/random.js';
import { mean, range } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { deviationOf } from '../rl/advantages.js';
import type { Experience, Improvement, Judged, Parts, Totals, Turn } from '../rl/parts.js';
import { BANDIT_TENSORS, type Bandit, gainOf, newBandit, type Standing, scoresOf, taught } from './bandit.js';

const share = z.number().min(0).max(1);

export const schedulerSchema = z.strictObject({
  /** Choose from the last rounds' rollouts, or within each fresh group. */
  mode: z.enum(['buffer', 'group']).default('buffer'),
  /** The other two are what the bandit must be compared with. */
  rule: z.enum(['learned', 'advantage', 'random']).default('learned'),
  /** Of each group. */
  keep: share.positive().default(0.5),
  /** In the buffer, the present one included. */
  rounds: z.int().min(1).max(64).default(4),
  /** The places in a choice from the buffer that go to others than the best. */
  explore: share.default(0.1),
  /** Clients average their networks, and credit a choice with the whole federation's gain. */
  shared: z.boolean().default(false),
});

type Options = z.output<typeof schedulerSchema>;

/** A rollout as an arm. Its advantage and log-probabilities stay as they were when it was sampled. */
export interface Entry {
  readonly experience: Experience;
  readonly round: number;
  /** Its reward and advantage, its group's mean and deviation, its length, and whether it was cut off. */
  readonly fixed: readonly number[];
  entropy: number;
  clipped: number;
  uses: number;
}

export interface Schedule {
  readonly bandit?: Bandit;
  readonly buffer: readonly Entry[];
  /** The last two choices, for later batches to judge. */
  readonly choices: readonly Choice[];
}

interface Choice {
  readonly round: number;
  readonly standing: Standing;
  readonly chosen: Parameters<typeof taught>[2];
}

const standingOf = ({ ordinaryReward, ordinaryRollouts, entropy, tokens }: Totals): Standing => ({
  reward: ordinaryReward / ordinaryRollouts,
  entropy: entropy / tokens,
});

/** A client sees at once what its last choice has earned. */
function ownGain({ totals }: Turn, choices: readonly Choice[]) {
  const last = choices.at(-1);
  return last && { ...last, gain: gainOf(last.standing, standingOf(totals)) };
}

/** The federation's gain is known only once the next round has closed, so it comes a round later. */
function sharedGain({ client, notes: { gain } }: Turn, choices: readonly Choice[]) {
  const judged = choices.find(({ round }) => round === client.round - 2);
  return judged && gain && { ...judged, gain: gain[0] };
}

/** What the server adds for a shared network. */
const sharing = (parts: Parts, seed: number): Partial<Parts> => {
  const start = () => newBandit(new SeededRandom(seed, 'scheduler')).weights;
  return {
    shared: { ...parts.shared, scheduler: { specsFor: () => BANDIT_TENSORS, startFor: async () => start() } },
    remember(notes, totals) {
      const { standing: before, gain: _, ...others } = parts.remember(notes, totals);
      const now = standingOf(totals);
      const gain = before && [gainOf({ reward: before[0], entropy: before[1] }, now)];
      return { ...others, standing: [now.reward, now.entropy], ...(gain && { gain }) };
    },
  };
};

function entriesOf({ experiences, rewards }: Judged, round: number, maxTokens: number): Entry[] {
  const group = [mean(rewards), deviationOf(rewards)];
  return experiences.map((experience, i) => {
    const { advantage, answer, finished = true, entropy = 0 } = experience;
    const fixed = [rewards[i], advantage, ...group, answer.length / maxTokens, Number(!finished)];
    return { experience, round, fixed, entropy: entropy / answer.length, clipped: 0, uses: 0 };
  });
}

/** The positions of the `count` best scores, of which a share gives way to others at random. So do ties. In order. */
export function pick(scores: ArrayLike<number>, count: number, explore: number, random: SeededRandom): number[] {
  const ranked = random.shuffled(range(scores.length)).sort((a, b) => scores[b] - scores[a]);
  const best = count - Math.round(explore * count);
  return [...ranked.slice(0, best), ...random.sample(ranked.slice(best), count - best)].sort((a, b) => a - b);
}

/** After CBS, "Contextual Rollout Bandits for Reinforcement Learning with Verifiable Rewards", arXiv 2602.08499. */
export const scheduling =
  ({ mode, rule, keep, rounds, explore, shared }: Options): Improvement =>
  (parts, { job, averaged }) => {
    if (shared && !(averaged && rule === 'learned'))
      throw new SettingError(
        ['method', 'scheduler', 'shared'],
        averaged ? 'only a learned rule has a network to share.' : 'these agents average no weights.',
      );
    const scheduleOf = ({ memory }: Turn) => (memory.schedule ?? { buffer: [], choices: [] }) as Schedule;
    return {
      ...(shared && sharing(parts, job.seed)),
      async choose(turn, groups) {
        const { round, compute } = turn.client;
        const random = turn.random.fork('scheduler');
        const { totals } = turn;
        const fresh = groups.map((group) => entriesOf(group, round, job.sampling.maxTokens));
        let { bandit, buffer, choices } = scheduleOf(turn);
        const entries = [...buffer.filter((entry) => round - entry.round < rounds), ...fresh.flat()];
        if (fresh.length === 0) return [];

        if (rule === 'learned') bandit ??= newBandit(random.fork('weights'));
        if (bandit && shared) bandit = { ...bandit, weights: turn.shared.scheduler };
        const earned = (shared ? sharedGain : ownGain)(turn, choices);
        if (bandit && earned) bandit = await taught(compute, bandit, earned.chosen, earned.gain);
        if (bandit && shared) turn.shared.scheduler = bandit.weights;
        const features = entries.map(({ fixed, entropy, clipped, uses, round: born }) => [
          ...fixed,
          ...[entropy, clipped, uses / rounds, (round - born) / rounds],
        ]);
        const scores = bandit
          ? await scoresOf(compute, bandit, features)
          : entries.map(({ experience }) => (rule === 'advantage' ? Math.abs(experience.advantage) : 0));

        let start = 0;
        const withinGroup = ({ length }: readonly Entry[]) => {
          const first = start;
          start += length;
          return pick(scores.slice(first, start), Math.ceil(keep * length), 0, random).map((i) => first + i);
        };
        const places =
          mode === 'group' ? fresh.flatMap(withinGroup) : pick(scores, fresh.flat().length, explore, random);
        for (const i of places) entries[i].uses++;
        const chosen = places.map((i) => ({ features: features[i], advantage: entries[i].experience.advantage }));
        turn.count('reused', places.filter((i) => entries[i].round < round).length);
        turn.count('chosen', places.length);
        turn.memory.schedule = {
          bandit,
          buffer: mode === 'buffer' ? entries : [],
          choices: bandit ? [...choices.slice(-1), { round, standing: standingOf(totals), chosen }] : [],
        };
        return places.map((i) => entries[i].experience);
      },
      watch(turn, experience, { entropy, clipped }) {
        const entry = scheduleOf(turn).buffer.find((each) => each.experience === experience);
        if (entry) Object.assign(entry, { entropy, clipped });
      },
      totals: [...parts.totals, 'reused', 'chosen'],
      review: (totals, ...rest) => ({ ...parts.review(totals, ...rest), reused: totals.reused / totals.chosen }),
    };
  };
