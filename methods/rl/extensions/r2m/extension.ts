import { initialWeights, type LanguageModel, LoadedModel, REWARD_HEAD } from '../../../../models/index.js';
import {
  defineExtension,
  initialLanguageWeights,
  type RlExtension,
  type RolloutContext,
  requireLastRound,
  rlExtensionPoint,
  SeededRandom,
  SettingError,
  withData,
} from '../../../index.js';
import { AUDIT_COUNTERS, auditMetrics, auditRewards } from './audit.js';
import { ownStateWeight, rewardHeadSpecs } from './cross-attention.js';
import { type R2mOptions, r2mSchema } from './options.js';
import { RewardHead } from './reward-head.js';
import { RewardModel } from './reward-model.js';

/** Rewards come from `models.reward`, which reads the policy's states and adapts. The verifier only judges the outcome. */
const withR2m =
  (options: R2mOptions): RlExtension =>
  (hooks, { job, verifier, averaged, models: { reward: model }, options: { groupSize } }) => {
    const optionError = (problem: string) => new SettingError(['method', 'r2m'], problem);
    if (!averaged) throw optionError("agents compare their rewards, so those must come from the server's verifier.");
    if (groupSize < 3) throw optionError("a group's entropy is constant unless groupSize is at least 3.");
    if (!model.decoder.architecture.rewards)
      throw new SettingError(['models', 'reward'], 'it is no reward model. Train one with model.reward: true.');
    if (options.adapts === 'all') requireLastRound(job, "R2M's use of the policy's state");

    const headSpecs = ({ decoder }: LanguageModel) =>
      rewardHeadSpecs({
        reward: model.decoder.architecture.width,
        policy: decoder.architecture.width,
        block: options.width,
      });
    const rewardModels = new WeakMap<RolloutContext, RewardModel>();
    async function getRewardModel(context: RolloutContext): Promise<RewardModel> {
      const { compute, round } = context.client;
      const ownStateFraction = options.adapts === 'all' ? ownStateWeight((round - 1) / job.rounds, options.floor) : 1;
      const rewardModel =
        rewardModels.get(context) ??
        new RewardModel(
          options,
          context,
          await LoadedModel.load(compute, model, await initialLanguageWeights(job, model)),
          await RewardHead.load(compute, context.sharedWeights.critic, ownStateFraction),
        );
      rewardModels.set(context, rewardModel);
      return rewardModel;
    }

    return {
      usesVerifier: false,
      sharedWeights: {
        ...hooks.sharedWeights,
        critic: {
          specs: headSpecs,
          async initialWeights(policy) {
            const specs = headSpecs(policy);
            const head = (await initialLanguageWeights(job, model))[REWARD_HEAD];
            const randomWeights = initialWeights(specs, new SeededRandom(job.seed, 'r2m'));
            return { ...randomWeights, 'head.weight': withData(specs['head.weight'], head.data) };
          },
        },
      },
      async scoreRollouts(context, groups) {
        const rewards = await (await getRewardModel(context)).score(groups);
        if (options.audit) await auditRewards(context, verifier, groups, rewards);
        return groups.map((group, i) => ({ ...group, rewards: rewards[i] }));
      },
      counterNames: [...hooks.counterNames, ...(options.audit ? AUDIT_COUNTERS : [])],
      serverMetrics: (counters, ...rest) => ({
        ...hooks.serverMetrics(counters, ...rest),
        ...(options.audit && auditMetrics(counters)),
      }),
      async afterUpdate(context, experiences) {
        await rewardModels.get(context)?.adapt();
        return hooks.afterUpdate(context, experiences);
      },
    };
  };

export default defineExtension({
  name: 'r2m',
  extends: rlExtensionPoint,
  options: r2mSchema,
  needs: { models: ['reward'] },
  create: withR2m,
});
