import { passAt1Evaluation } from '../../../domains/language/evaluation.js';
import { toPublicRecords } from '../../../domains/language/public-pool.js';
import { initialLanguageWeights } from '../../../domains/language/weights.js';
import { type Client, defineMethod, type Language, type Method, task } from '../../../federation/contract.js';
import { total } from '../../../shared/math.js';
import { SettingError } from '../../../shared/settings.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { checkVerifiableData } from '../../toolkit/rl/averaging.js';
import { broadcastField, defineCounters, rolloutMetrics } from '../../toolkit/rl/counters.js';
import type { BroadcastStats, Counters, RolloutGroup } from '../../toolkit/rl/hooks.js';
import { type RlClientState, RlLoop } from '../../toolkit/rl/loop.js';
import { presetTrainingDefaults } from '../../toolkit/rl/options.js';
import { type AgentRound, checkRollouts, exchangeFields, type RewardHistory, verifyRollouts } from './exchange.js';
import { poolExperiences } from './experiences.js';
import { BAND_COUNTERS, bandFractions, hacpoLoss, OWN_COLUMNS } from './mechanisms.js';
import { resolveOptions, options as written } from './options.js';
import { redactRollouts } from './redaction.js';

interface HacpoClientState extends RlClientState {
  readonly weights: Tensors;
  /** Between a round's two tasks: the agent's responses in its own tokens, to public prompts and then to private ones. */
  readonly pending?: { readonly drawn: readonly RolloutGroup[]; readonly totals: Counters };
}

/** "Heterogeneous Agent Collaborative Reinforcement Learning", arXiv 2603.02604. The federated form is ours. */
export default defineMethod({
  name: 'hacpo',
  version: 1,
  summary: "Different language models learn from each other's verified rollouts. No weights travel.",
  options: written,
  trains: 'language',
  mixesModels: true,
  training: presetTrainingDefaults,

  create(
    setup,
  ): Method<{ history: RewardHistory; notes?: BroadcastStats; beliefs?: unknown }, HacpoClientState, Language> {
    const { job, verifier } = setup;
    if (!job.public)
      throw new SettingError(['public'], '"hacpo" needs prompts that every agent may see. Set public.path.');
    const options = resolveOptions(setup.options);
    const loop = new RlLoop({ ...setup, options }, { loss: hacpoLoss(options), counterNames: BAND_COUNTERS }, false);
    const { hooks } = loop;
    const fields = exchangeFields(job.sampling.maxTokens);
    const counters = defineCounters(hooks);
    const evaluation = passAt1Evaluation(
      setup,
      {},
      (_, { state }: Client<HacpoClientState, Language>) => (state as HacpoClientState).weights,
    );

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
        const drawn = await rlRound.sampleRollouts(rlRound.selectPrompts(), 0, async (groups) =>
          client.redact
            ? [
                ...(await redactRollouts(
                  groups.slice(0, prompts.length),
                  client.redact,
                  rlRound.turn.policy,
                  job.sampling.maxTokens,
                )),
                ...groups.slice(prompts.length),
              ]
            : groups,
        );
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
          state: { ...rlRound.state, weights, pending: { drawn, totals: rlRound.turn.counters } },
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
        return { reply: counters.fill(rlRound.turn.counters), state: { ...rlRound.state, weights: trained } };
      },
    });

    return {
      tasks: [rolloutTask, trainTask, evaluation.task],
      checkData: checkVerifiableData,
      initial: () => ({ history: {} }),

      async round(state, federation) {
        const { round, warn } = federation;
        const { notes = {} } = state;
        const ordinary = options.groupSize - hooks.searchedPerGroup;
        const { records: problems, learn } = loop.selectPublicPrompts(federation, state.beliefs, options.prompts);
        const replies = await federation.collect(
          rolloutTask,
          { prompts: problems.map(({ prompt = '' }) => prompt) },
          {
            check: ({ rollouts }) => checkRollouts(rollouts, problems.length, options.groupSize),
          },
        );
        const submitted = new Map<string, AgentRound['rollouts']>();
        for await (const { client, values } of replies) submitted.set(client, values.rollouts);

        const { agents, history } = await verifyRollouts(submitted, problems, state.history, {
          verifier,
          round,
          window: options.window,
          ordinary,
          warn,
        });
        for (const { id, capability } of agents) federation.report({ capability }, id);
        const sums = await federation.sum(trainTask, (client) => ({
          own: agents.find(({ id }) => id === client) as AgentRound,
          peers: agents.filter(({ id }) => id !== client),
          notes,
        }));
        federation.report({
          ...rolloutMetrics(sums),
          ...bandFractions(sums),
          ...hooks.serverMetrics(sums, federation, notes),
        });
        const results = problems.map((_, i) => ({
          successes: total(agents.flatMap(({ rewards }) => rewards[i].slice(0, ordinary))),
          trials: agents.length * ordinary,
        }));
        return { history, notes: hooks.updateBroadcast(notes, sums), beliefs: learn?.(results) };
      },

      evaluate: (_, federation) => evaluation.report(federation, {}),
      personalModel: ({ weights }) => ({ weights }),
    };
  },
});
