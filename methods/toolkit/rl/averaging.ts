import * as z from 'zod';
import { evaluatePassAt1, passAt1Evaluation } from '../../../domains/language/evaluation.js';
import { toPublicRecords } from '../../../domains/language/public-pool.js';
import { checkRecords } from '../../../domains/language/tokenization.js';
import { initialLanguageWeights } from '../../../domains/language/weights.js';
import { type Client, groupPrefix, type Language, type Method, task } from '../../../federation/contract.js';
import { number, records, refuse, tensors } from '../../../federation/fields.js';
import { LoadedModel } from '../../../models/language/loaded-model.js';
import { pickBy, selectByPrefix, withPrefix } from '../../../shared/objects.js';
import { promptSchema } from '../../../shared/prompt.js';
import type { TensorSpecs, Tensors } from '../../../shared/tensor/tensor.js';
import { add, subtract } from '../../../shared/tensor/weights.js';
import { broadcastField, defineCounters, rolloutMetrics } from './counters.js';
import type { BroadcastStats, Counters, RlHooks, RlSetup, SuccessCounts } from './hooks.js';
import { countLossUnits, createSelectionContext, type RlClientState, RlLoop, sharedWeightsPrefix } from './loop.js';

export const checkVerifiableData: Method<unknown, unknown, Language>['checkData'] = (data, model) =>
  checkRecords(model, data, ['prompt', 'reference']);

/** The loop's plain federated form: each client learns from its own rollouts, and weights are averaged within each group. */
export function rlAveraging(
  setup: RlSetup,
  overrides: Pick<RlHooks, 'loss'> & Partial<RlHooks>,
): Method<{ weights: Tensors; notes: BroadcastStats; beliefs?: unknown }, RlClientState, Language> {
  const { job, options } = setup;
  const loop = new RlLoop(setup, overrides);
  const { hooks } = loop;
  const counters = defineCounters(hooks);

  // One mean serves every group at once, since each client holds only its own group's tensors.
  const groups = setup.groups.size ? [...setup.groups] : [[undefined, setup.model] as const];
  const policies = groups.map(([group, model]) => ({ prefix: groupPrefix(group), model }));
  const companions = policies.flatMap(({ prefix }) =>
    Object.entries(hooks.companions).flatMap(([name, { model, role }]) =>
      role === 'shared' ? [{ prefix: `${prefix}${name}.`, model }] : [],
    ),
  );
  const hookSets = policies.flatMap(({ prefix, model }) =>
    Object.entries(hooks.sharedWeights).map(([hookName, { specsFor, startFor }]) => ({
      prefix: prefix + sharedWeightsPrefix(hookName),
      tensors: specsFor(model),
      start: () => startFor(model),
    })),
  );
  const [policySets, companionSets] = [policies, companions].map((models) =>
    models.map(({ prefix, model }) => ({
      prefix,
      tensors: model.tensors,
      start: () => initialLanguageWeights(job, model),
    })),
  );
  const averagedSets = [...policySets, ...companionSets, ...hookSets];
  const mergeSpecs = (sets: typeof averagedSets): TensorSpecs =>
    Object.assign({}, ...sets.map(({ prefix, tensors }) => withPrefix(prefix, tensors)));
  const weightsField = tensors(mergeSpecs(averagedSets), { partial: true });
  const policySpecs = mergeSpecs(policySets);
  const pickPolicyWeights = (weights: Tensors) => pickBy(weights, (_, name) => name in policySpecs);
  const pickGroupWeights = (allWeights: Tensors, group?: string) =>
    withPrefix(groupPrefix(group), selectByPrefix(groupPrefix(group), allWeights));
  const evaluation = passAt1Evaluation(setup, { weights: weightsField }, ({ weights }, { group }) =>
    selectByPrefix(groupPrefix(group), weights),
  );

  const train = task({
    name: 'train',
    request: {
      weights: weightsField,
      problems: records(z.array(z.object({ prompt: promptSchema, reference: z.string() })), { kind: 'text' }),
      notes: broadcastField(),
      assigned: number({ min: 1, max: 2 ** 16 }),
    },
    reply: { ...counters.fields, delta: weightsField },
    async run(
      { weights, problems, notes: broadcast, assigned: assignedCount },
      client: Client<RlClientState, Language>,
    ) {
      const prefix = groupPrefix(client.group);
      const receivedWeights = selectByPrefix(prefix, weights);
      const rlRound = await loop.beginRound(
        client,
        client.round === 1 ? await loop.warmStart(client, receivedWeights) : receivedWeights,
        {
          publicPrompts: toPublicRecords(problems),
          broadcast,
          assignedCount,
        },
      );
      const groups = (await rlRound.collectRollouts()).map((group) => rlRound.computeAdvantages(group));
      const experiences = groups.flatMap((group) => group.experiences);
      const trained = await rlRound.updatePolicy(groups);
      return {
        reply: {
          ...counters.fill(rlRound.turn.counters),
          delta: withPrefix(prefix, subtract(trained, receivedWeights)),
        },
        weight: Math.max(1, hooks.loss.per === 'rollout' ? groups.length : countLossUnits(hooks.loss, experiences)),
        state: rlRound.state,
      };
    },
  });

  return {
    tasks: [train, evaluation.task],
    checkData: hooks.usesVerifier ? checkVerifiableData : (data, model) => checkRecords(model, data, ['prompt']),
    async initial() {
      const weights: Tensors = {};
      for (const { prefix, start } of averagedSets) Object.assign(weights, withPrefix(prefix, await start()));
      return { weights, notes: {} };
    },

    async round({ weights, notes, beliefs }, federation) {
      const assignment = hooks.assignPrompts?.(
        createSelectionContext(federation, beliefs, 'clients'),
        federation.cohort,
      );
      const promptCount = (client: string) => assignment?.groups.get(client) ?? options.prompts;
      const maxPrompts = assignment ? Math.max(...assignment.groups.values()) : options.prompts;
      const { records: publicRecords } = loop.selectPublicPrompts(
        federation,
        undefined,
        maxPrompts * (1 + hooks.maxResamples),
      );
      const problems = publicRecords.map(({ prompt = '', reference = '' }) => ({ prompt, reference }));
      const clientWeights = (client: string) => pickGroupWeights(weights, federation.groupOf(client));
      const results = new Map<string, SuccessCounts>();
      const request = (client: string) => ({
        weights: clientWeights(client),
        problems,
        notes,
        assigned: promptCount(client),
      });
      const { delta, ...sums } = await federation.mean(train, request, {
        among: assignment && [...assignment.groups.keys()],
        check({ delta, ...counts }, client) {
          if (String(Object.keys(delta).sort()) !== String(Object.keys(clientWeights(client)).sort()))
            throw refuse("its tensors are not those of its group's model");
          const { ordinaryReward: successes, ordinaryRollouts: trials } = counts as Counters;
          const maxRollouts =
            (promptCount(client) + options.privatePrompts) * options.groupSize * (1 + hooks.maxResamples);
          if (assignment && (successes > trials || trials > maxRollouts))
            throw refuse('it counts more than it was assigned');
          results.set(client, { successes, trials });
        },
      });
      federation.report({ ...rolloutMetrics(sums), ...hooks.serverMetrics(sums, federation, notes) });
      const outcomes = federation.cohort.flatMap((arm) =>
        results.has(arm) ? { ...(results.get(arm) as SuccessCounts), arm } : [],
      );
      return {
        weights: add(weights, delta),
        notes: hooks.updateBroadcast(notes, sums),
        beliefs: assignment?.learn(outcomes),
      };
    },

    async evaluate(state, federation) {
      const { test, compute } = federation;
      const weights = pickPolicyWeights(state.weights);
      if (!test || setup.groups.size)
        return evaluation.report(federation, (client) => ({
          weights: pickGroupWeights(weights, federation.groupOf(client)),
        }));
      federation.report(
        await evaluatePassAt1(setup, await LoadedModel.load(compute, setup.model, weights), test, federation),
      );
    },
    model: ({ weights }) => pickPolicyWeights(weights),
  };
}
