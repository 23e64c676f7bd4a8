import * as z from 'zod';
import {
  defineExtension,
  groupIndicesByValue,
  type RlExtension,
  type RlHooks,
  rlExtensionPoint,
  type SelectionContext,
  SettingError,
  sampledRewards,
  type TextExamples,
  type TextRecord,
  total,
} from '../../../index.js';
import { requireVerifier } from '../require-verifier.js';
import {
  type ArmOutcome,
  armProbabilities,
  type Beliefs,
  criteriaSchema,
  type ExplorationCriteria,
  explorationMetrics,
  sampleArms,
  updateBeliefs,
} from './beliefs.js';
import { checkSuccessRatesVisible, sampleClients } from './draw-clients.js';

export const exploreSchema = criteriaSchema.extend({
  /** Whether to choose prompts. */
  prompts: z.boolean().default(true),
  /** Set it to choose clients too: the number of prompts that the server divides among them in each round. */
  groups: z
    .int()
    .min(1)
    .max(2 ** 16)
    .optional(),
  /** The most prompts that one client may be assigned. */
  maxGroups: z.int().min(1).optional(),
});

type ExplorationOptions = z.output<typeof exploreSchema>;

/** Prompts that share a label are one arm. With no labels, each is its own. */
function groupIntoArms({ records, labels }: TextExamples): Map<string, number[]> {
  return labels?.some(Boolean) ? groupIndicesByValue(labels) : new Map(records.map((_, row) => [String(row), [row]]));
}

function samplePrompts(
  data: TextExamples,
  count: number,
  beliefs: Beliefs,
  trialsPerGroup: number,
  criteria: ExplorationCriteria,
  random: SelectionContext['random'],
) {
  const buckets = [...groupIntoArms(data)];
  const probabilities = armProbabilities(
    beliefs,
    buckets.map(([arm]) => arm),
    trialsPerGroup,
    criteria,
  );
  const sampledArms = sampleArms(probabilities, count, random).map((i) => buckets[i]);
  return {
    arms: sampledArms.map(([arm]) => arm),
    records: sampledArms.map(([, rows]) => data.records[rows[random.below(rows.length)]]),
    probabilities,
  };
}

/** Each client chooses among its own prompts, and tells nobody. */
function privatePromptHooks(hooks: RlHooks, options: ExplorationOptions, trialsPerGroup: number): Partial<RlHooks> {
  const armByRecord = new WeakMap<TextRecord, string>();
  return {
    selectPrivatePrompts({ client, memory }, count, random) {
      const { arms, records } = samplePrompts(
        client.data.train,
        count,
        (memory.beliefs ?? {}) as Beliefs,
        trialsPerGroup,
        options,
        random,
      );
      for (const [i, record] of records.entries()) armByRecord.set(record, arms[i]);
      return records;
    },
    async scoreRollouts(context, rolloutGroups) {
      const groups = await hooks.scoreRollouts(context, rolloutGroups);
      const outcomes = groups.map((group): ArmOutcome => {
        const rewards = sampledRewards(group);
        return { arm: armByRecord.get(group.record) as string, successes: total(rewards), trials: rewards.length };
      });
      // Old evidence decays once in a round, however many times the loop resamples.
      const isFirstUpdate = context.memory.beliefsRound !== context.client.round;
      const armOutcomes = outcomes.filter(({ arm }) => arm !== undefined);
      context.memory.beliefs = updateBeliefs(
        (context.memory.beliefs ?? {}) as Beliefs,
        armOutcomes,
        isFirstUpdate ? options.gamma : 1,
      );
      context.memory.beliefsRound = context.client.round;
      return groups;
    },
  };
}

/** The server chooses among the public prompts, by the responses that it verifies. */
const publicPromptHooks = (options: ExplorationOptions, trialsPerGroup: number): Partial<RlHooks> => ({
  selectPublicPrompts({ pool, beliefs = {}, random, report }, count) {
    const { arms, records, probabilities } = samplePrompts(
      pool,
      count,
      beliefs as Beliefs,
      trialsPerGroup,
      options,
      random,
    );
    report(explorationMetrics(beliefs as Beliefs, arms, probabilities, trialsPerGroup));
    const addResults = (results: readonly Omit<ArmOutcome, 'arm'>[]) =>
      updateBeliefs(
        beliefs as Beliefs,
        results.map((result, i) => ({ ...result, arm: arms[i] })),
        options.gamma,
      );
    return { records, updateBeliefs: addResults };
  },
});

/** The server divides a round's prompts among the clients. */
const clientSelectionHooks = (options: ExplorationOptions, trialsPerGroup: number): Partial<RlHooks> => ({
  assignPrompts({ beliefs = {}, ...selection }, cohort) {
    const drawOptions = {
      count: options.groups as number,
      maxPerClient: options.maxGroups,
      trialsPerDraw: trialsPerGroup,
    };
    const sampledClients = sampleClients(selection, beliefs as Beliefs, cohort, { ...options, ...drawOptions });
    return {
      promptCounts: new Map([...groupIndicesByValue(sampledClients)].map(([client, { length }]) => [client, length])),
      updateBeliefs(results) {
        const outcomes = results.map(({ client, ...counts }) => ({ ...counts, arm: client }));
        return updateBeliefs(beliefs as Beliefs, outcomes, options.gamma);
      },
    };
  },
});

/** Our reading of the three criteria in "Epistemic Exploration Toward Artificial General Intelligence", doi 10.5281/zenodo.20201414. */
const withExploration =
  (options: ExplorationOptions): RlExtension =>
  (hooks, { job, averaged, options: { groupSize } }) => {
    requireVerifier(hooks, 'explore');
    const optionError = (problem: string) => new SettingError(['method', 'explore'], problem);
    if (!options.prompts && !options.groups)
      throw optionError('it chooses neither prompts nor clients. Give it groups.');
    if (options.groups && !averaged)
      throw optionError('every agent answers every prompt, so there are no groups to deal out.');
    if (options.groups) checkSuccessRatesVisible(job);
    if (options.prompts && averaged && job.public)
      throw optionError(
        'the server does not learn which public prompts were solved. Leave public out, or set prompts to false.',
      );
    const trialsPerGroup = groupSize - hooks.searchedPerGroup;
    return {
      ...(options.prompts &&
        (averaged ? privatePromptHooks(hooks, options, trialsPerGroup) : publicPromptHooks(options, trialsPerGroup))),
      ...(options.groups && clientSelectionHooks(options, trialsPerGroup)),
    };
  };

export default defineExtension({
  name: 'explore',
  extends: rlExtensionPoint,
  options: exploreSchema,
  needs: { labels: true },
  create: withExploration,
});
