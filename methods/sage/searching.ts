import * as z from 'zod';
import type { TextRecord } from '../../datasets/texts.js';
import type { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { SeededRandom } from '../../shared/random.js';
import { total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { asRollout, promptOf } from '../common/texts.js';
import type { Improvement } from '../rl/parts.js';
import { searchChains } from './search.js';

export const sageSchema = z.strictObject({
  width: z.int().min(1).max(16).default(2),
  /** The places in each group that the search fills. */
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

type Options = z.output<typeof sageSchema>;

function tokensOf({ tokenizer, decoder, name }: LanguageModel, options: Options) {
  const tokenOf = (key: 'separator' | 'close', text: string) => {
    const tokens = tokenizer.spell(text);
    if (tokens?.length === 1) return tokens[0];
    throw new SettingError(['method', 'sage', key], `${JSON.stringify(text)} is not one token of ${name}.`);
  };
  return {
    separator: tokenOf('separator', options.separator),
    close: options.close === undefined ? tokenizer.end : tokenOf('close', options.close),
    ends: [tokenizer.end, ...decoder.architecture.stops],
  };
}

/** `options.rollouts` searched responses to each record, and how many tokens it took to find them. */
export async function searchFor(
  policy: LoadedModel,
  records: readonly TextRecord[],
  options: Options,
  { maxTokens, random }: { maxTokens: number; random: SeededRandom },
) {
  const { model } = policy;
  const prompts = records.map((record) => promptOf(model, record));
  const limits = { count: options.rollouts, maxTokens, context: model.decoder.architecture.context };
  const found = await searchChains(policy, prompts, { ...options, ...tokensOf(model, options), ...limits, random });
  return found.map(({ chains, generated }, i) => ({
    record: records[i],
    rollouts: chains.map((chain) => ({ ...asRollout(model, prompts[i], chain), searched: true })),
    generated,
  }));
}

/** SAGE-RL: the last places of each group go to searched responses. Rewards, advantages and ratios treat them like any other. */
export const searching =
  (options: Options): Improvement =>
  (parts, { job, options: { groupSize }, model, groups }) => {
    const refuse = (problem: string) => new SettingError(['method', 'sage', 'rollouts'], problem);
    if (options.rollouts > options.width) throw refuse(`a search of width ${options.width} finds no more than that.`);
    if (options.rollouts >= groupSize) throw refuse(`it must leave ordinary samples in a group of ${groupSize}.`);
    for (const each of groups.size ? groups.values() : [model]) tokensOf(each, options);
    if (options.rollouts === 0) return {};
    return {
      async sample(turn, records, random, count) {
        const ordinary = await parts.sample(turn, records, random, count - options.rollouts);
        const searched = await searchFor(turn.policy, records, options, {
          ...job.sampling,
          random: random.fork('sage'),
        });
        const found = searched.flatMap(({ rollouts }) => rollouts);
        turn.count('searchedTokens', total(found.map(({ answer }) => answer.length)));
        turn.count('searchCost', total(searched.map(({ generated }) => generated)));
        return ordinary.map((group, i) => ({ ...group, rollouts: [...group.rollouts, ...searched[i].rollouts] }));
      },
      searched: options.rollouts,
      totals: [...parts.totals, 'searchedTokens', 'searchCost'],
      review(totals, ...rest) {
        const { rollouts, reward, tokens, ordinaryRollouts, ordinaryReward, searchedTokens, searchCost } = totals;
        const searched = rollouts - ordinaryRollouts;
        return {
          ...parts.review(totals, ...rest),
          ordinaryReward: ordinaryReward / ordinaryRollouts,
          ordinaryTokens: (tokens - searchedTokens) / ordinaryRollouts,
          searchedReward: (reward - ordinaryReward) / searched,
          searchedTokens: searchedTokens / searched,
          searchCost: searchCost / searched,
        };
      },
    };
  };
