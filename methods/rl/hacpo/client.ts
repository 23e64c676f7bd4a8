import {
  broadcastField,
  type Client,
  type Counters,
  defineCounters,
  initialLanguageWeights,
  type Language,
  type RlClientState,
  type RlLoop,
  type RolloutGroup,
  type Tensors,
  task,
  toPublicRecords,
  total,
} from '../../index.js';
import { exchangeFields } from './exchange.js';
import { OWN_COLUMNS } from './mechanisms.js';
import type { HacpoOptions } from './options.js';
import { poolExperiences } from './pool-experiences.js';
import { redactRollouts } from './redaction.js';

/** Clients store these keys. */
export interface HacpoClientState extends RlClientState {
  readonly weights: Tensors;
  /** Kept between a round's two tasks: the agent's responses, to the public prompts first, and its counters so far. */
  readonly pending?: { readonly drawn: readonly RolloutGroup[]; readonly totals: Counters };
}

/** An agent's two tasks in a round. It samples responses, and once the server has verified them it trains on everyone's. */
export function createClientTasks(loop: RlLoop, options: HacpoOptions) {
  const { job } = loop.setup;
  const fields = exchangeFields(job.sampling.maxTokens);
  const counters = defineCounters(loop.hooks);

  const rolloutTask = task({
    name: 'rollout',
    request: { prompts: fields.prompts },
    reply: { rollouts: fields.rollouts },
    async run({ prompts }, client: Client<HacpoClientState, Language>) {
      const weights =
        client.state?.weights ?? (await loop.warmStart(client, await initialLanguageWeights(job, client.model)));
      const rlRound = await loop.beginRound(client, weights, {
        publicPrompts: toPublicRecords(prompts.map((prompt) => ({ prompt }))),
      });
      // Only the responses to public prompts leave the client, so only those pass through the site's filter.
      const redactPublic = async (groups: readonly RolloutGroup[]) => {
        if (!client.redact) return groups;
        const publicGroups = groups.slice(0, prompts.length);
        const { policy } = rlRound.context;
        const redacted = await redactRollouts(publicGroups, client.redact, policy, job.sampling.maxTokens);
        return [...redacted, ...groups.slice(prompts.length)];
      };
      const drawn = await rlRound.sampleRollouts(rlRound.selectPrompts(), 0, redactPublic);
      const rollouts = drawn.slice(0, prompts.length).map((group) =>
        group.rollouts.map(({ text, finished, logProbs }) => ({
          text,
          finished,
          logProb: Math.min(0, total(logProbs)),
          tokens: logProbs.length,
        })),
      );
      return {
        reply: { rollouts },
        state: { ...rlRound.state, weights, pending: { drawn, totals: rlRound.context.counters } },
      };
    },
  });

  const trainTask = task({
    name: 'train',
    request: { own: fields.own, peers: fields.peers, notes: broadcastField() },
    reply: counters.fields,
    async run({ own, peers, notes: broadcast }, client: Client<HacpoClientState, Language>) {
      const { weights, pending } = client.state as Required<HacpoClientState>;
      const rlRound = await loop.beginRound(client, weights, { broadcast, counters: pending.totals });
      const publicGroups = own.rewards.map((rewards, i) => ({ ...pending.drawn[i], rewards }));
      for (const group of publicGroups) rlRound.countRewards(group);
      const privateGroups = await rlRound.scoreRollouts(pending.drawn.slice(publicGroups.length));
      const trained = await rlRound.updatePolicy([
        ...publicGroups.map((group, i) =>
          rlRound.computeAdvantages(group, poolExperiences(options, client.model, group, i, own, peers)),
        ),
        ...privateGroups.map((group) => {
          const { experiences, rewards } = rlRound.computeAdvantages(group);
          return { rewards, experiences: experiences.map((experience) => ({ ...experience, columns: OWN_COLUMNS })) };
        }),
      ]);
      return { reply: counters.fill(rlRound.context.counters), state: { ...rlRound.state, weights: trained } };
    },
  });

  return { rolloutTask, trainTask };
}
