import {
  type AdvantageGroup,
  type Counters,
  defineExtension,
  type Experience,
  type RlExtension,
  type RlHooks,
  type RolloutContext,
  rlExtensionPoint,
  SeededRandom,
  SettingError,
} from '../../../index.js';
import {
  BANDIT_TENSORS,
  type Bandit,
  type BatchStats,
  computeGain,
  createBandit,
  predictScores,
  trainBandit,
} from './bandit.js';
import { type BufferedRollout, computeFeatures, toBufferedRollouts } from './buffer.js';
import { type SchedulerOptions, schedulerSchema } from './options.js';
import { pickTopWithExploration, pickWithinGroups } from './selection.js';

/** Clients store these keys. */
interface SchedulerState {
  readonly bandit?: Bandit;
  readonly buffer: readonly BufferedRollout[];
  /** The last two selections, whose gain later batches will show. */
  readonly choices: readonly SelectionRecord[];
}

interface SelectionRecord {
  readonly round: number;
  /** Of the fresh batch when the selection was made. */
  readonly standing: BatchStats;
  readonly chosen: Parameters<typeof trainBandit>[2];
}

const toBatchStats = ({ ordinaryReward, ordinaryRollouts, entropy, tokens }: Counters): BatchStats => ({
  reward: ordinaryReward / ordinaryRollouts,
  entropy: entropy / tokens,
});

/** A client sees at once what its last choice has earned. */
function findLocalFeedback({ counters }: RolloutContext, choices: readonly SelectionRecord[]) {
  const last = choices.at(-1);
  return last && { ...last, gain: computeGain(last.standing, toBatchStats(counters)) };
}

/** The federation's gain is known only once the next round has closed, so it comes a round later. */
function findSharedFeedback({ client, broadcast: { gain } }: RolloutContext, choices: readonly SelectionRecord[]) {
  const selection = choices.find(({ round }) => round === client.round - 2);
  return selection && gain && { ...selection, gain: gain[0] };
}

/** With `shared`, the server averages the bandit's network, and broadcasts the federation's gain. */
const sharedBanditHooks = (hooks: RlHooks, seed: number): Partial<RlHooks> => {
  const initialWeights = () => createBandit(new SeededRandom(seed, 'scheduler')).weights;
  return {
    sharedWeights: {
      ...hooks.sharedWeights,
      scheduler: { specs: () => BANDIT_TENSORS, initialWeights: async () => initialWeights() },
    },
    updateBroadcast(broadcast, counters) {
      const { standing: before, gain: _, ...otherStats } = hooks.updateBroadcast(broadcast, counters);
      const current = toBatchStats(counters);
      const gain = before && [computeGain({ reward: before[0], entropy: before[1] }, current)];
      return { ...otherStats, standing: [current.reward, current.entropy], ...(gain && { gain }) };
    },
  };
};

const getSchedulerState = ({ memory }: RolloutContext) =>
  (memory.schedule ?? { buffer: [], choices: [] }) as SchedulerState;

/** Trains the client's bandit on an earlier selection, once that selection's gain is known. */
async function updateBandit(context: RolloutContext, shared: boolean, random: SeededRandom): Promise<Bandit> {
  const state = getSchedulerState(context);
  let bandit = state.bandit ?? createBandit(random.fork('weights'));
  if (shared) bandit = { ...bandit, weights: context.sharedWeights.scheduler };
  const feedback = (shared ? findSharedFeedback : findLocalFeedback)(context, state.choices);
  if (feedback) bandit = await trainBandit(context.client.compute, bandit, feedback.chosen, feedback.gain);
  if (shared) context.sharedWeights.scheduler = bandit.weights;
  return bandit;
}

/** Scores the buffered and the fresh rollouts, returns those to train on, and records the selection. */
async function scheduleRollouts(
  context: RolloutContext,
  groups: readonly AdvantageGroup[],
  { mode, rule, keep, rounds, explore, shared }: SchedulerOptions,
  maxTokens: number,
): Promise<Experience[]> {
  if (groups.length === 0) return [];
  const { round, compute } = context.client;
  const random = context.random.fork('scheduler');
  const { buffer, choices } = getSchedulerState(context);
  const fresh = groups.flatMap((group) => toBufferedRollouts(group, round, maxTokens));
  const candidates = [...buffer.filter((rollout) => round - rollout.round < rounds), ...fresh];

  const bandit = rule === 'learned' ? await updateBandit(context, shared, random) : undefined;
  const features = candidates.map((rollout) => computeFeatures(rollout, round, rounds));
  const scores = bandit
    ? Array.from(await predictScores(compute, bandit, features))
    : candidates.map(({ experience }) => (rule === 'advantage' ? Math.abs(experience.advantage) : 0));

  const groupSizes = groups.map(({ experiences }) => experiences.length);
  const selected =
    mode === 'group'
      ? pickWithinGroups(scores, groupSizes, keep, random)
      : pickTopWithExploration(scores, fresh.length, explore, random);
  for (const i of selected) candidates[i].uses++;
  context.increment('reused', selected.filter((i) => candidates[i].round < round).length);
  context.increment('chosen', selected.length);

  const chosen = selected.map((i) => ({ features: features[i], advantage: candidates[i].experience.advantage }));
  context.memory.schedule = {
    bandit,
    buffer: mode === 'buffer' ? candidates : [],
    choices: bandit ? [...choices.slice(-1), { round, standing: toBatchStats(context.counters), chosen }] : [],
  };
  return selected.map((i) => candidates[i].experience);
}

/** After CBS, "Contextual Rollout Bandits for Reinforcement Learning with Verifiable Rewards", arXiv 2602.08499. */
const withScheduler =
  (options: SchedulerOptions): RlExtension =>
  (hooks, { job, averaged }) => {
    const { mode, rule, shared } = options;
    if (mode === 'buffer' && hooks.loss.onPolicy)
      throw new SettingError(
        ['method', 'scheduler'],
        `"${job.method.name}" has no ratio to correct an old rollout by. Use mode: group.`,
      );
    if (shared && !(averaged && rule === 'learned'))
      throw new SettingError(
        ['method', 'scheduler', 'shared'],
        averaged ? 'only a learned rule has a network to share.' : 'these agents average no weights.',
      );
    return {
      ...(shared && sharedBanditHooks(hooks, job.seed)),
      selectExperiences: (context, groups) => scheduleRollouts(context, groups, options, job.sampling.maxTokens),
      onExperience(context, experience, metrics) {
        hooks.onExperience?.(context, experience, metrics);
        const entry = getSchedulerState(context).buffer.find((each) => each.experience === experience);
        if (entry) Object.assign(entry, metrics);
      },
      counterNames: [...hooks.counterNames, 'reused', 'chosen'],
      serverMetrics: (counters, ...rest) => ({
        ...hooks.serverMetrics(counters, ...rest),
        reused: counters.reused / counters.chosen,
      }),
    };
  };

export default defineExtension({
  name: 'scheduler',
  extends: rlExtensionPoint,
  options: schedulerSchema,
  create: withScheduler,
});
