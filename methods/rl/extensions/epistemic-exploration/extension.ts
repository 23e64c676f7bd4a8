import * as z from 'zod';
import { groupIndicesByValue } from '../../../../datasets/partition.js';
import type { TextExamples, TextRecord } from '../../../../datasets/text-records.js';
import { total } from '../../../../shared/math.js';
import { SettingError } from '../../../../shared/settings.js';
import { sampledRewards } from '../../../toolkit/rl/advantages.js';
import type { RlExtension, RlHooks, SelectionContext } from '../../../toolkit/rl/hooks.js';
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
import { checkSuccessRatesVisible, sampleClients } from './client-sampler.js';

export const exploreSchema = criteriaSchema.extend({
  /** Whether to choose prompts. */
  prompts: z.boolean().default(true),
  /** To choose clients too: the groups that a round deals out among them, and the most that one may get. */
  groups: z
    .int()
    .min(1)
    .max(2 ** 16)
    .optional(),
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
  const chances = armProbabilities(
    beliefs,
    buckets.map(([arm]) => arm),
    trialsPerGroup,
    criteria,
  );
  const sampledArms = sampleArms(chances, count, random).map((i) => buckets[i]);
  return {
    arms: sampledArms.map(([arm]) => arm),
    records: sampledArms.map(([, rows]) => data.records[rows[random.below(rows.length)]]),
    chances,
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
      // Refills add to the round's evidence, which fades once.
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
    const { arms, records, chances } = samplePrompts(pool, count, beliefs as Beliefs, trialsPerGroup, options, random);
    report(explorationMetrics(beliefs as Beliefs, arms, chances, trialsPerGroup));
    const learn = (results: readonly Omit<ArmOutcome, 'arm'>[]) =>
      updateBeliefs(
        beliefs as Beliefs,
        results.map((result, i) => ({ ...result, arm: arms[i] })),
        options.gamma,
      );
    return { records, learn };
  },
});

/** The server deals a round's groups among the clients. */
const clientSelectionHooks = (options: ExplorationOptions, trialsPerGroup: number): Partial<RlHooks> => ({
  assignPrompts({ beliefs = {}, ...selection }, cohort) {
    const drawOptions = { count: options.groups as number, most: options.maxGroups, size: trialsPerGroup };
    const sampledClients = sampleClients(selection, beliefs as Beliefs, cohort, { ...options, ...drawOptions });
    return {
      groups: new Map([...groupIndicesByValue(sampledClients)].map(([client, { length }]) => [client, length])),
      learn: (outcomes) => updateBeliefs(beliefs as Beliefs, outcomes, options.gamma),
    };
  },
});

/** Our reading of the three criteria in "Epistemic Exploration Toward Artificial General Intelligence", doi 10.5281/zenodo.20201414. */
export const withExploration =
  (options: ExplorationOptions): RlExtension =>
  (hooks, { job, averaged, options: { groupSize } }) => {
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
