import { total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor.js';
import { agentEvaluation } from '../common/assessment.js';
import { startOf } from '../common/texts.js';
import { type Client, defineMethod, type Language, type Method, task } from '../contract.js';
import { asOffered } from '../pool.js';
import { checkProblems, drawPublic } from '../rl/averaged.js';
import { Loop, type LoopState } from '../rl/loop.js';
import { presetTraining } from '../rl/options.js';
import type { Drawn, Totals } from '../rl/parts.js';
import { metricsOf, totalsOf } from '../rl/reporting.js';
import { type Agent, checkRollouts, exchangeFields, type History, verifyAll } from './exchange.js';
import { pooledExperiences } from './experiences.js';
import { BAND_TOTALS, bandShares, hacpoLoss, OWN } from './mechanisms.js';
import { resolveOptions, options as written } from './options.js';

interface Kept extends LoopState {
  readonly weights: Tensors;
  /** Between a round's two tasks: the agent's responses in its own tokens, to public prompts and then to private ones. */
  readonly pending?: { readonly drawn: readonly Drawn[]; readonly totals: Totals };
}

/** "Heterogeneous Agent Collaborative Reinforcement Learning", arXiv 2603.02604. The federated form is ours. */
export default defineMethod({
  name: 'hacpo',
  version: 1,
  summary: "Different language models learn from each other's verified rollouts. No weights travel.",
  options: written,
  trains: 'language',
  mixesModels: true,
  training: presetTraining,

  create(setup): Method<{ history: History }, Kept, Language> {
    const { job, verifier } = setup;
    if (!job.public)
      throw new SettingError(['public'], '"hacpo" needs prompts that every agent may see. Set public.path.');
    const options = resolveOptions(setup.options);
    const loop = new Loop({ ...setup, options }, { loss: hacpoLoss(options), totals: BAND_TOTALS });
    const [fields, totals] = [exchangeFields(job.sampling.maxTokens), totalsOf(loop.parts)];
    const evaluation = agentEvaluation(setup, {}, (_, { state }: Client<Kept, Language>) => (state as Kept).weights);

    const rollout = task({
      name: 'rollout',
      request: { prompts: fields.prompts },
      reply: { rollouts: fields.rollouts },
      async run({ prompts }, client: Client<Kept, Language>) {
        const weights = client.state?.weights ?? (await loop.warmStart(client, await startOf(job, client.model)));
        const stages = await loop.begin(client, weights, { offered: asOffered(prompts.map((prompt) => ({ prompt }))) });
        const drawn = await stages.sample(loop.parts.choosePrompts(stages.turn, 0));
        const rollouts = drawn.slice(0, prompts.length).map((group) =>
          group.rollouts.map(({ text, finished, logProbs }) => ({
            text,
            finished,
            logProb: Math.min(0, total(logProbs)),
            tokens: logProbs.length,
          })),
        );
        return { reply: { rollouts }, state: { ...stages.state, weights, pending: { drawn, totals: stages.totals } } };
      },
    });

    const train = task({
      name: 'train',
      request: { own: fields.own, peers: fields.peers },
      reply: totals.fields,
      async run({ own, peers }, client: Client<Kept, Language>) {
        const { weights, pending } = client.state as Required<Kept>;
        const stages = await loop.begin(client, weights);
        const [shared, unshared] = [
          pending.drawn.slice(0, own.rewards.length),
          pending.drawn.slice(own.rewards.length),
        ];
        const pooled = shared.flatMap((group, i) => pooledExperiences(options, client.model, group, i, own, peers));
        const alone = (await stages.reward(unshared)).flatMap((group) => loop.parts.advantages(group, stages.turn));
        const trained = await stages.learn([...pooled, ...alone.map((each) => ({ ...each, columns: OWN }))]);
        stages.turn.count('reward', total(own.rewards.flat()));
        return {
          reply: totals.fill({ ...pending.totals, ...stages.totals }),
          state: { ...stages.state, weights: trained },
        };
      },
    });

    return {
      tasks: [rollout, train, evaluation.task],
      checkData: checkProblems,
      initial: () => ({ history: {} }),

      async round(state, federation) {
        const { round, warn } = federation;
        const problems = drawPublic(federation, options.prompts);
        const replies = await federation.collect(
          rollout,
          { prompts: problems.map(({ prompt = '' }) => prompt) },
          {
            check: ({ rollouts }) => checkRollouts(rollouts, problems.length, options.groupSize),
          },
        );
        const submitted = new Map<string, Agent['rollouts']>();
        for await (const { client, values } of replies) submitted.set(client, values.rollouts);

        const { agents, history } = await verifyAll(submitted, problems, state.history, {
          verifier,
          round,
          window: options.window,
          warn,
        });
        for (const { id, capability } of agents) federation.report({ capability }, id);
        const sums = await federation.sum(train, (client) => ({
          own: agents.find(({ id }) => id === client) as Agent,
          peers: agents.filter(({ id }) => id !== client),
        }));
        federation.report({ ...metricsOf(sums), ...bandShares(sums) });
        return { history };
      },

      evaluate: (_, federation) => evaluation.report(federation, {}),
      personalModel: ({ weights }) => ({ weights }),
    };
  },
});
