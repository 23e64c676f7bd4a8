import { total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor.js';
import { agentEvaluation } from '../common/assessment.js';
import { startOf } from '../common/texts.js';
import { type Client, defineMethod, type Language, type Method, task } from '../contract.js';
import { asOffered } from '../pool.js';
import { checkProblems } from '../rl/averaged.js';
import { Loop, type LoopState } from '../rl/loop.js';
import { presetTraining } from '../rl/options.js';
import type { Drawn, Notes, Totals } from '../rl/parts.js';
import { metricsOf, notesField, totalsOf } from '../rl/reporting.js';
import { type Agent, checkRollouts, exchangeFields, type History, verifyAll } from './exchange.js';
import { pooledExperiences } from './experiences.js';
import { BAND_TOTALS, bandShares, hacpoLoss, OWN } from './mechanisms.js';
import { resolveOptions, options as written } from './options.js';
import { redacted } from './redaction.js';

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

  create(setup): Method<{ history: History; notes?: Notes; beliefs?: unknown }, Kept, Language> {
    const { job, verifier } = setup;
    if (!job.public)
      throw new SettingError(['public'], '"hacpo" needs prompts that every agent may see. Set public.path.');
    const options = resolveOptions(setup.options);
    const loop = new Loop({ ...setup, options }, { loss: hacpoLoss(options), totals: BAND_TOTALS }, false);
    const { parts } = loop;
    const fields = exchangeFields(job.sampling.maxTokens);
    const totals = totalsOf(parts);
    const evaluation = agentEvaluation(setup, {}, (_, { state }: Client<Kept, Language>) => (state as Kept).weights);

    const rollout = task({
      name: 'rollout',
      request: { prompts: fields.prompts },
      reply: { rollouts: fields.rollouts },
      async run({ prompts }, client: Client<Kept, Language>) {
        const weights = client.state?.weights ?? (await loop.warmStart(client, await startOf(job, client.model)));
        const stages = await loop.begin(client, weights, { offered: asOffered(prompts.map((prompt) => ({ prompt }))) });
        const drawn = await stages.sample(stages.prompts(), 0, async (all) =>
          client.redact
            ? [
                ...(await redacted(
                  all.slice(0, prompts.length),
                  client.redact,
                  stages.turn.policy,
                  job.sampling.maxTokens,
                )),
                ...all.slice(prompts.length),
              ]
            : all,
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
          state: { ...stages.state, weights, pending: { drawn, totals: stages.turn.totals } },
        };
      },
    });

    const train = task({
      name: 'train',
      request: { own: fields.own, peers: fields.peers, notes: notesField() },
      reply: totals.fields,
      async run({ own, peers, notes }, client: Client<Kept, Language>) {
        const { weights, pending } = client.state as Required<Kept>;
        const stages = await loop.begin(client, weights, { notes, totals: pending.totals });
        const shared = own.rewards.map((rewards, i) => ({ ...pending.drawn[i], rewards }));
        for (const group of shared) stages.count(group);
        const alone = await stages.reward(pending.drawn.slice(shared.length));
        const trained = await stages.learn([
          ...shared.map((group, i) =>
            stages.judged(group, pooledExperiences(options, client.model, group, i, own, peers)),
          ),
          ...alone.map((group) => {
            const { experiences, rewards } = stages.judged(group);
            return { rewards, experiences: experiences.map((each) => ({ ...each, columns: OWN })) };
          }),
        ]);
        return { reply: totals.fill(stages.turn.totals), state: { ...stages.state, weights: trained } };
      },
    });

    return {
      tasks: [rollout, train, evaluation.task],
      checkData: checkProblems,
      initial: () => ({ history: {} }),

      async round(state, federation) {
        const { round, warn } = federation;
        const { notes = {} } = state;
        const ordinary = options.groupSize - parts.searched;
        const { records: problems, learn } = loop.offer(federation, state.beliefs, options.prompts);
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
          ordinary,
          warn,
        });
        for (const { id, capability } of agents) federation.report({ capability }, id);
        const sums = await federation.sum(train, (client) => ({
          own: agents.find(({ id }) => id === client) as Agent,
          peers: agents.filter(({ id }) => id !== client),
          notes,
        }));
        federation.report({ ...metricsOf(sums), ...bandShares(sums), ...parts.review(sums, federation, notes) });
        const results = problems.map((_, i) => ({
          successes: total(agents.flatMap(({ rewards }) => rewards[i].slice(0, ordinary))),
          trials: agents.length * ordinary,
        }));
        return { history, notes: parts.remember(notes, sums), beliefs: learn?.(results) };
      },

      evaluate: (_, federation) => evaluation.report(federation, {}),
      personalModel: ({ weights }) => ({ weights }),
    };
  },
});
