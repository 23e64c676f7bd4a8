import * as z from 'zod';
import { rowsByValue } from '../../datasets/partition.js';
import type { TextExamples, TextRecord } from '../../datasets/texts.js';
import { total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { ordinaryRewards } from '../rl/advantages.js';
import type { Improvement, Parts, Steering } from '../rl/parts.js';
import {
  type Beliefs,
  type Criteria,
  chancesOf,
  criteriaSchema,
  drawFrom,
  figuresOf,
  type Outcome,
  updated,
} from './beliefs.js';
import { checkVisible, drawClients } from './sampler.js';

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

type Options = z.output<typeof exploreSchema>;

/** Prompts that share a label are one arm. With no labels, each is its own. */
function bucketsOf({ records, labels }: TextExamples): Map<string, number[]> {
  return labels?.some(Boolean) ? rowsByValue(labels) : new Map(records.map((_, row) => [String(row), [row]]));
}

function choose(
  data: TextExamples,
  count: number,
  beliefs: Beliefs,
  size: number,
  criteria: Criteria,
  random: Steering['random'],
) {
  const buckets = [...bucketsOf(data)];
  const chances = chancesOf(
    beliefs,
    buckets.map(([arm]) => arm),
    size,
    criteria,
  );
  const drawn = drawFrom(chances, count, random).map((i) => buckets[i]);
  return {
    arms: drawn.map(([arm]) => arm),
    records: drawn.map(([, rows]) => data.records[rows[random.below(rows.length)]]),
    chances,
  };
}

/** Each client chooses among its own prompts, and tells nobody. */
function ownPrompts(parts: Parts, options: Options, size: number): Partial<Parts> {
  const armOf = new WeakMap<TextRecord, string>();
  return {
    chooseOwn({ client, memory }, count, random) {
      const { arms, records } = choose(
        client.data.train,
        count,
        (memory.beliefs ?? {}) as Beliefs,
        size,
        options,
        random,
      );
      for (const [i, record] of records.entries()) armOf.set(record, arms[i]);
      return records;
    },
    async reward(turn, drawn) {
      const groups = await parts.reward(turn, drawn);
      const outcomes = groups.map((group): Outcome => {
        const rewards = ordinaryRewards(group);
        return { arm: armOf.get(group.record) as string, successes: total(rewards), trials: rewards.length };
      });
      // Refills add to the round's evidence, which fades once.
      const first = turn.memory.beliefsRound !== turn.client.round;
      const known = outcomes.filter(({ arm }) => arm !== undefined);
      turn.memory.beliefs = updated((turn.memory.beliefs ?? {}) as Beliefs, known, first ? options.gamma : 1);
      turn.memory.beliefsRound = turn.client.round;
      return groups;
    },
  };
}

/** The server chooses among the public prompts, by the responses that it verifies. */
const publicPrompts = (options: Options, size: number): Partial<Parts> => ({
  offer({ pool, beliefs = {}, random, report }, count) {
    const { arms, records, chances } = choose(pool, count, beliefs as Beliefs, size, options, random);
    report(figuresOf(beliefs as Beliefs, arms, chances, size));
    const learn = (results: readonly Omit<Outcome, 'arm'>[]) =>
      updated(
        beliefs as Beliefs,
        results.map((result, i) => ({ ...result, arm: arms[i] })),
        options.gamma,
      );
    return { records, learn };
  },
});

/** The server deals a round's groups among the clients. */
const clients = (options: Options, size: number): Partial<Parts> => ({
  assign({ beliefs = {}, ...steering }, cohort) {
    const draws = { count: options.groups as number, most: options.maxGroups, size };
    const drawn = drawClients(steering, beliefs as Beliefs, cohort, { ...options, ...draws });
    return {
      groups: new Map([...rowsByValue(drawn)].map(([client, { length }]) => [client, length])),
      learn: (outcomes) => updated(beliefs as Beliefs, outcomes, options.gamma),
    };
  },
});

/** Our reading of the three criteria in "Epistemic Exploration Toward Artificial General Intelligence", doi 10.5281/zenodo.20201414. */
export const exploring =
  (options: Options): Improvement =>
  (parts, { job, averaged, options: { groupSize } }) => {
    const refuse = (problem: string) => new SettingError(['method', 'explore'], problem);
    if (!options.prompts && !options.groups) throw refuse('it chooses neither prompts nor clients. Give it groups.');
    if (options.groups && !averaged)
      throw refuse('every agent answers every prompt, so there are no groups to deal out.');
    if (options.groups) checkVisible(job);
    if (options.prompts && averaged && job.public)
      throw refuse(
        'the server does not learn which public prompts were solved. Leave public out, or set prompts to false.',
      );
    const size = groupSize - parts.searched;
    return {
      ...(options.prompts && (averaged ? ownPrompts(parts, options, size) : publicPrompts(options, size))),
      ...(options.groups && clients(options, size)),
    };
  };
