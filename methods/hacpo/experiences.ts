import type { LanguageModel } from '../../models/language/model.js';
import { mean } from '../../shared/records.js';
import { respell } from '../common/texts.js';
import { standardiser } from '../rl/advantages.js';
import type { Drawn, Judged } from '../rl/parts.js';
import type { Agent, Standing } from './exchange.js';
import { capabilityBaseline, OWN, peerColumns } from './mechanisms.js';
import type { Options } from './options.js';

/** What the learner makes of everyone's responses to the round's prompt number `index`. */
export function pooledExperiences(
  options: Options,
  model: LanguageModel,
  { rollouts }: Pick<Drawn, 'rollouts'>,
  index: number,
  own: Standing,
  peers: readonly Agent[],
): Judged {
  const [mine, ...theirs] = [own, ...peers].map(({ capability, rewards }) => ({ capability, rewards: rewards[index] }));
  const all = [mine, ...theirs].flatMap(({ rewards }) => rewards);
  // A response that is skipped below still counts here.
  const advantageOf = standardiser(all, options.baseline === 'pooled' ? mean(all) : capabilityBaseline(mine, theirs));
  const [{ prompt }] = rollouts;
  const borrowed = peers.flatMap((peer) =>
    peer.rollouts[index].flatMap((written, i) => {
      const answer = respell(model, prompt, written);
      if (!answer) return [];
      const columns = peerColumns(options, written, answer.length, { own: own.capability, peer: peer.capability });
      const reward = peer.rewards[index][i];
      const { finished } = written;
      const experience = {
        prompt,
        answer,
        finished,
        logProbs: answer.map(() => 0),
        advantage: advantageOf(reward),
        columns,
      };
      return [{ experience, reward }];
    }),
  );
  return {
    experiences: [
      ...rollouts.map((rollout, i) => ({ ...rollout, advantage: advantageOf(mine.rewards[i]), columns: OWN })),
      ...borrowed.map(({ experience }) => experience),
    ],
    rewards: [...mine.rewards, ...borrowed.map(({ reward }) => reward)],
  };
}
