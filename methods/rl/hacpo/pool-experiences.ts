import type { LanguageModel } from '../../../models/index.js';
import { type AdvantageGroup, makeStandardizer, mean, type RolloutGroup, retokenize } from '../../index.js';
import type { AgentRound, OwnRewards } from './exchange.js';
import { capabilityBaseline, OWN_COLUMNS, peerColumns } from './mechanisms.js';
import type { HacpoOptions } from './options.js';

/** The learner's experiences for one prompt: its own rollouts, and its peers' in its own tokens, with advantages over all. */
export function poolExperiences(
  options: HacpoOptions,
  model: LanguageModel,
  { rollouts }: Pick<RolloutGroup, 'rollouts'>,
  promptIndex: number,
  own: OwnRewards,
  peers: readonly AgentRound[],
): AdvantageGroup {
  const [ownGroup, ...peerGroups] = [own, ...peers].map(({ capability, rewards }) => ({
    capability,
    rewards: rewards[promptIndex],
  }));
  const allRewards = [ownGroup, ...peerGroups].flatMap(({ rewards }) => rewards);
  // A response that is skipped below still counts here.
  const standardize = makeStandardizer(
    allRewards,
    options.baseline === 'pooled' ? mean(allRewards) : capabilityBaseline(ownGroup, peerGroups),
  );
  const [{ prompt }] = rollouts;
  const peerExperiences = peers.flatMap((peer) =>
    peer.rollouts[promptIndex].flatMap((peerRollout, i) => {
      const answer = retokenize(model, prompt, peerRollout);
      if (!answer) return [];
      const columns = peerColumns(options, peerRollout, answer.length, { own: own.capability, peer: peer.capability });
      const reward = peer.rewards[promptIndex][i];
      const { finished } = peerRollout;
      const experience = {
        prompt,
        answer,
        finished,
        logProbs: answer.map(() => 0),
        advantage: standardize(reward),
        columns,
      };
      return [{ experience, reward }];
    }),
  );
  return {
    experiences: [
      ...rollouts.map((rollout, i) => ({
        ...rollout,
        advantage: standardize(ownGroup.rewards[i]),
        columns: OWN_COLUMNS,
      })),
      ...peerExperiences.map(({ experience }) => experience),
    ],
    rewards: [...ownGroup.rewards, ...peerExperiences.map(({ reward }) => reward)],
  };
}
