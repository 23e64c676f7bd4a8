import * as z from 'zod';
import { evaluatePassAt1, passAt1Evaluation } from '../../../domains/language/evaluation.js';
import { toPublicRecords } from '../../../domains/language/public-pool.js';
import { checkRecords } from '../../../domains/language/tokenization.js';
import { checkVerifiableRecords } from '../../../domains/language/verifier-rewards.js';
import { initialLanguageWeights } from '../../../domains/language/weights.js';
import { type Client, groupPrefix, type Language, type Method, task } from '../../../federation/contract.js';
import { number, records, refuse, tensors } from '../../../federation/fields.js';
import { LoadedModel } from '../../../models/language/loaded-model.js';
import type { LanguageModel } from '../../../models/language/model.js';
import { omitFrozen } from '../../../models/training/freeze.js';
import { pickBy, selectByPrefix, withPrefix } from '../../../shared/objects.js';
import { promptSchema } from '../../../shared/prompt-schema.js';
import type { TensorSpecs, Tensors } from '../../../shared/tensor/tensor.js';
import { add, subtract } from '../../../shared/tensor/weights.js';
import { broadcastField, defineCounters, rolloutMetrics } from './counters.js';
import type { BroadcastStats, Counters, RlHooks, RlMethodHooks, RlSetup, SuccessCounts } from './hooks.js';
import { createSelectionContext, RlLoop } from './loop.js';
import { countLossUnits, type RlClientState, sharedWeightsPrefix } from './round.js';

/** The server's state. Checkpoints store these keys. */
export interface RlAveragingState {
  readonly weights: Tensors;
  /** What `updateBroadcast` last returned. */
  readonly notes: BroadcastStats;
  /** What `updateBeliefs` of `assignPrompts` last returned. */
  readonly beliefs?: unknown;
}

/** Tensors that travel under one prefix. */
interface WeightSet {
  readonly prefix: string;
  readonly specs: TensorSpecs;
  initialWeights(): Promise<Tensors>;
}

const mergeSpecs = (sets: readonly WeightSet[]): TensorSpecs =>
  Object.assign({}, ...sets.map(({ prefix, specs }) => withPrefix(prefix, specs)));

const haveSameNames = (a: Tensors, b: Tensors) => String(Object.keys(a).sort()) === String(Object.keys(b).sort());

/**
 * Lists what the server averages: each group's policy, and beside it the shared companions and the hooks' own weights.
 * One mean serves all groups at once, because each client replies with only its own group's tensors.
 */
function listWeightSets({ job, model, groups }: RlSetup, hooks: RlHooks) {
  const modelsByGroup = groups.size ? [...groups] : [[undefined, model] as const];
  const policies = modelsByGroup.map(([group, policy]) => ({ prefix: groupPrefix(group), policy }));
  const modelSet = (prefix: string, languageModel: LanguageModel): WeightSet => ({
    prefix,
    specs: languageModel.tensors,
    initialWeights: () => initialLanguageWeights(job, languageModel),
  });
  const policySets = policies.map(({ prefix, policy }) => modelSet(prefix, policy));
  const companionSets = policies.flatMap(({ prefix }) =>
    Object.entries(hooks.companions)
      .filter(([, { role }]) => role === 'shared')
      .map(([name, companion]) => modelSet(`${prefix}${name}.`, companion.model)),
  );
  const hookSets = policies.flatMap(({ prefix, policy }) =>
    Object.entries(hooks.sharedWeights).map(([name, shared]) => ({
      prefix: prefix + sharedWeightsPrefix(name),
      specs: shared.specs(policy),
      initialWeights: () => shared.initialWeights(policy),
    })),
  );
  return { policySets, averagedSets: [...policySets, ...companionSets, ...hookSets] };
}

/** Federated RL: each client learns from its own rollouts, and the server averages the weights within each group. */
export function rlAveraging(
  setup: RlSetup,
  methodHooks: RlMethodHooks,
): Method<RlAveragingState, RlClientState, Language> {
  const { job, options } = setup;
  const loop = new RlLoop(setup, methodHooks);
  const { hooks } = loop;
  const counters = defineCounters(hooks);

  const { policySets, averagedSets } = listWeightSets(setup, hooks);
  const weightsField = tensors(mergeSpecs(averagedSets), { partial: true });
  const deltaSpecs = omitFrozen(job, mergeSpecs(averagedSets));
  const pickUpdated = (weights: Tensors) => pickBy(weights, (_, name) => name in deltaSpecs);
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
    reply: { ...counters.fields, delta: tensors(deltaSpecs, { partial: true }) },
    async run(
      { weights, problems, notes: broadcast, assigned: assignedCount },
      client: Client<RlClientState, Language>,
    ) {
      const prefix = groupPrefix(client.group);
      const receivedWeights = selectByPrefix(prefix, weights);
      const startWeights = client.round === 1 ? await loop.warmStart(client, receivedWeights) : receivedWeights;
      const rlRound = await loop.beginRound(client, startWeights, {
        publicPrompts: toPublicRecords(problems),
        broadcast,
        assignedCount,
      });
      const groups = (await rlRound.collectRollouts()).map((group) => rlRound.computeAdvantages(group));
      const experiences = groups.flatMap((group) => group.experiences);
      const trained = await rlRound.updatePolicy(groups);
      return {
        reply: {
          ...counters.fill(rlRound.context.counters),
          delta: pickUpdated(withPrefix(prefix, subtract(trained, receivedWeights))),
        },
        // A client counts by its prompts or its tokens, so that the mean update is that of the pooled loss.
        weight: Math.max(1, hooks.loss.per === 'rollout' ? groups.length : countLossUnits(hooks.loss, experiences)),
        state: rlRound.state,
      };
    },
  });

  return {
    tasks: [train, evaluation.task],
    checkData: (data, model) =>
      hooks.usesVerifier ? checkVerifiableRecords(setup.verifier, model, data) : checkRecords(model, data, ['prompt']),
    async initial() {
      const weights: Tensors = {};
      for (const set of averagedSets) Object.assign(weights, withPrefix(set.prefix, await set.initialWeights()));
      return { weights, notes: {} };
    },

    async round({ weights, notes, beliefs }, federation) {
      const assignment = hooks.assignPrompts?.(
        createSelectionContext(federation, beliefs, 'clients'),
        federation.cohort,
      );
      const promptCount = (client: string) => assignment?.promptCounts.get(client) ?? options.prompts;
      const maxPrompts = assignment ? Math.max(...assignment.promptCounts.values()) : options.prompts;
      // This server verifies no response, so it has no beliefs about prompts. The spare prompts are for resampling.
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
        among: assignment && [...assignment.promptCounts.keys()],
        check({ delta, ...counts }, client) {
          if (!haveSameNames(delta, pickUpdated(clientWeights(client))))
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
      const outcomes = federation.cohort.flatMap((client) => {
        const counts = results.get(client);
        return counts ? [{ ...counts, client }] : [];
      });
      return {
        weights: add(weights, delta),
        notes: hooks.updateBroadcast(notes, sums),
        beliefs: assignment?.updateBeliefs(outcomes),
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
