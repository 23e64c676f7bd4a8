import { HEAD } from '../../models/language/decoder.js';
import { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import { initialWeights } from '../../models/layer.js';
import { SeededRandom } from '../../shared/random.js';
import { SettingError } from '../../shared/settings.js';
import { withData } from '../../shared/tensor.js';
import { startOf } from '../common/texts.js';
import type { Improvement, Turn } from '../rl/parts.js';
import { blockOf, ownShare } from './alignment.js';
import { AUDITED, audit, findingsOf } from './audit.js';
import { Critic } from './critic.js';
import { Judge } from './judge.js';
import type { Options } from './options.js';

/** Rewards come from `models.reward`, which reads the policy's states and adapts. The verifier only judges the outcome. */
export const rewarding =
  (options: Options): Improvement =>
  (parts, { job, verifier, averaged, models: { reward: model }, options: { groupSize } }) => {
    const refuse = (problem: string) => new SettingError(['method', 'r2m'], problem);
    if (!averaged) throw refuse("agents compare their rewards, so those must come from the server's verifier.");
    if (groupSize < 3) throw refuse("a group's entropy is constant unless groupSize is at least 3.");
    if (!model.decoder.architecture.rewards)
      throw new SettingError(['models', 'reward'], 'it is no reward model. Train one with model.reward: true.');

    const specsFor = ({ decoder }: LanguageModel) =>
      blockOf({ reward: model.decoder.architecture.width, policy: decoder.architecture.width, block: options.width });
    const judges = new WeakMap<Turn, Judge>();
    async function judgeOf(turn: Turn): Promise<Judge> {
      const { compute, round } = turn.client;
      const own = options.adapts === 'all' ? ownShare((round - 1) / job.rounds, options.floor) : 1;
      const judge =
        judges.get(turn) ??
        new Judge(
          options,
          turn,
          await LoadedModel.load(compute, model, await startOf(job, model)),
          await Critic.load(compute, turn.shared.critic, own),
        );
      judges.set(turn, judge);
      return judge;
    }

    return {
      verified: false,
      shared: {
        ...parts.shared,
        critic: {
          specsFor,
          async startFor(policy) {
            const specs = specsFor(policy);
            const head = (await startOf(job, model))[HEAD];
            const drawn = initialWeights(specs, new SeededRandom(job.seed, 'r2m'));
            return { ...drawn, 'head.weight': withData(specs['head.weight'], head.data) };
          },
        },
      },
      async reward(turn, drawn) {
        const rewards = await (await judgeOf(turn)).score(drawn);
        if (options.audit) await audit(turn, verifier, drawn, rewards);
        return drawn.map((group, i) => ({ ...group, rewards: rewards[i] }));
      },
      totals: [...parts.totals, ...(options.audit ? AUDITED : [])],
      review: (totals, ...rest) => ({ ...parts.review(totals, ...rest), ...(options.audit && findingsOf(totals)) }),
      async afterUpdate(turn, experiences) {
        await judges.get(turn)?.adapt();
        return parts.afterUpdate(turn, experiences);
      },
    };
  };
