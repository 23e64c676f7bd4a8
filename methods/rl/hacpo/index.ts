import {
  type BroadcastStats,
  type Client,
  checkVerifiableRecords,
  defineMethod,
  type Language,
  type Method,
  passAt1Evaluation,
  presetTrainingDefaults,
  RlLoop,
  rlExtensionPoint,
  rolloutMetrics,
  SettingError,
  total,
} from '../../index.js';
import { bandFractions, listBandCounters } from './band-metrics.js';
import { type BandWatch, watchBand } from './band-warning.js';
import { createClientTasks, type HacpoClientState } from './client.js';
import { type AgentRound, checkRollouts, type RewardHistory, verifyRollouts } from './exchange.js';
import { hacpoLoss } from './mechanisms.js';
import { hacpoOptions, resolveOptions, revisedDefaults } from './options.js';

/** Checkpoints store these keys. */
interface HacpoServerState {
  readonly history: RewardHistory;
  /** What `updateBroadcast` last returned. */
  readonly notes?: BroadcastStats;
  readonly beliefs?: unknown;
  readonly bandWatch?: BandWatch;
}

/** "Heterogeneous Agent Collaborative Reinforcement Learning", arXiv 2603.02604. The federated form is ours. */
export default defineMethod({
  name: 'hacpo',
  version: 1,
  summary: "Different language models learn from each other's verified rollouts. No weights travel.",
  options: hacpoOptions,
  revisedDefaults,
  trains: 'language',
  mixesModels: true,
  extensionPoint: rlExtensionPoint,
  training: presetTrainingDefaults,

  create(setup): Method<HacpoServerState, HacpoClientState, Language> {
    const { job, verifier } = setup;
    if (!job.public)
      throw new SettingError(['public'], '"hacpo" needs prompts that every agent may see. Set public.path.');
    const options = resolveOptions(setup.options);
    const loop = new RlLoop(
      { ...setup, options },
      { loss: hacpoLoss(options), counterNames: listBandCounters(options) },
      { averaged: false },
    );
    const { hooks } = loop;
    const { rolloutTask, trainTask } = createClientTasks(loop, options);
    const evaluation = passAt1Evaluation(
      setup,
      {},
      (_, { state }: Client<HacpoClientState, Language>) => (state as HacpoClientState).weights,
    );

    return {
      tasks: [rolloutTask, trainTask, evaluation.task],
      checkData: (data, model) => checkVerifiableRecords(verifier, model, data),
      initial: () => ({ history: {} }),

      async round(state, federation) {
        const { round, warn } = federation;
        const { notes = {} } = state;
        const ordinaryPerGroup = options.groupSize - hooks.searchedPerGroup;
        const { records: problems, updateBeliefs } = loop.selectPublicPrompts(
          federation,
          state.beliefs,
          options.prompts,
        );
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
          ordinaryPerGroup,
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
          ...bandFractions(options, sums),
          ...hooks.serverMetrics(sums, federation, notes),
        });
        const results = problems.map((_, i) => ({
          successes: total(agents.flatMap(({ rewards }) => rewards[i].slice(0, ordinaryPerGroup))),
          trials: agents.length * ordinaryPerGroup,
        }));
        return {
          history,
          notes: hooks.updateBroadcast(notes, sums),
          beliefs: updateBeliefs?.(results),
          bandWatch: watchBand(state.bandWatch, sums, { options, rounds: job.rounds, warn }),
        };
      },

      evaluate: (_, federation) => evaluation.report(federation, {}),
      personalModel: ({ weights }) => ({ weights }),
    };
  },
});
