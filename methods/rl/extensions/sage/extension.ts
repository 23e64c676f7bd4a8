import * as z from 'zod';
import type { LanguageModel, LoadedModel } from '../../../../models/index.js';
import {
  defineExtension,
  type RlExtension,
  rlExtensionPoint,
  type SeededRandom,
  SettingError,
  type TextRecord,
  tokenizePrompt,
  toRollout,
  total,
} from '../../../index.js';
import { searchChains } from './search.js';

export const sageSchema = z.strictObject({
  /** How many chains the search keeps alive. Each is continued in twice as many ways. */
  width: z.int().min(1).max(16).default(2),
  /** How many responses in each group come from the search. */
  rollouts: z.int().min(0).max(16).default(2),
  /** What ends a step, and what ends the thinking. Each must be one token. With no `close`, the end of the text does. */
  separator: z.string().min(1).default('\n'),
  close: z.string().min(1).optional(),
  maxSteps: z.int().min(1).max(4096).default(32),
  maxStepTokens: z
    .int()
    .min(1)
    .max(2 ** 16)
    .default(64),
});

type SageOptions = z.output<typeof sageSchema>;

function resolveControlTokens({ tokenizer, decoder, name }: LanguageModel, options: SageOptions) {
  const encodeSingleToken = (key: 'separator' | 'close', text: string) => {
    const tokens = tokenizer.spell(text);
    if (tokens?.length === 1) return tokens[0];
    throw new SettingError(['method', 'sage', key], `${JSON.stringify(text)} is not one token of ${name}.`);
  };
  return {
    separator: encodeSingleToken('separator', options.separator),
    close: options.close === undefined ? tokenizer.end : encodeSingleToken('close', options.close),
    ends: [tokenizer.end, ...decoder.architecture.stops],
  };
}

/** `options.rollouts` searched responses to each record, and how many tokens it took to find them. */
export async function searchRollouts(
  policy: LoadedModel,
  records: readonly TextRecord[],
  options: SageOptions,
  { maxTokens, random }: { maxTokens: number; random: SeededRandom },
) {
  const { model } = policy;
  const prompts = records.map((record) => tokenizePrompt(model, record));
  const limits = { count: options.rollouts, maxTokens, context: model.decoder.architecture.context };
  const results = await searchChains(policy, prompts, {
    ...options,
    ...resolveControlTokens(model, options),
    ...limits,
    random,
  });
  return results.map(({ chains, generated }, i) => ({
    record: records[i],
    rollouts: chains.map((chain) => ({ ...toRollout(model, prompts[i], chain), searched: true })),
    generated,
  }));
}

/** SAGE-RL: the last responses of each group come from a search. Rewards, advantages and ratios treat them like any other. */
const withSage =
  (options: SageOptions): RlExtension =>
  (hooks, { job, options: { groupSize }, model, groups }) => {
    const optionError = (problem: string) => new SettingError(['method', 'sage', 'rollouts'], problem);
    if (options.rollouts > options.width)
      throw optionError(`a search of width ${options.width} finds no more than that.`);
    if (options.rollouts >= groupSize) throw optionError(`it must leave ordinary samples in a group of ${groupSize}.`);
    for (const policyModel of groups.size ? groups.values() : [model]) resolveControlTokens(policyModel, options);
    if (options.rollouts === 0) return {};
    return {
      async sampleRollouts(context, records, random, count) {
        const sampledGroups = await hooks.sampleRollouts(context, records, random, count - options.rollouts);
        const searchedGroups = await searchRollouts(context.policy, records, options, {
          ...job.sampling,
          random: random.fork('sage'),
        });
        const searchedRollouts = searchedGroups.flatMap(({ rollouts }) => rollouts);
        context.increment('searchedTokens', total(searchedRollouts.map(({ answer }) => answer.length)));
        context.increment('searchCost', total(searchedGroups.map(({ generated }) => generated)));
        return sampledGroups.map((group, i) => ({
          ...group,
          rollouts: [...group.rollouts, ...searchedGroups[i].rollouts],
        }));
      },
      searchedPerGroup: options.rollouts,
      counterNames: [...hooks.counterNames, 'searchedTokens', 'searchCost'],
      serverMetrics(counters, ...rest) {
        const { rollouts, reward, tokens, ordinaryRollouts, ordinaryReward, searchedTokens, searchCost } = counters;
        const searchedCount = rollouts - ordinaryRollouts;
        return {
          ...hooks.serverMetrics(counters, ...rest),
          ordinaryReward: ordinaryReward / ordinaryRollouts,
          ordinaryTokens: (tokens - searchedTokens) / ordinaryRollouts,
          searchedReward: (reward - ordinaryReward) / searchedCount,
          searchedTokens: searchedTokens / searchedCount,
          searchCost: searchCost / searchedCount,
        };
      },
    };
  };

export default defineExtension({ name: 'sage', extends: rlExtensionPoint, options: sageSchema, create: withSage });
