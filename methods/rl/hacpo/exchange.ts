import * as z from 'zod';
import {
  computeRewards,
  MAX_CHARACTERS_PER_TOKEN,
  mean,
  pickBy,
  promptSchema,
  type RoundInfo,
  records,
  refuse,
  type TextRecord,
  type Verifier,
} from '../../index.js';

/** The fields of HACPO's tasks. Rollouts come as a list for each of the round's prompts, in their order. */
export function exchangeFields(maxTokens: number) {
  const rolloutSchema = z.strictObject({
    text: z.string().max(maxTokens * MAX_CHARACTERS_PER_TOKEN),
    finished: z.boolean(),
    /** Summed over the writer's own tokens. It cannot be checked, but the band bounds what a false one can do. */
    logProb: z.number().min(-1e30).max(0),
    tokens: z.int().min(1).max(maxTokens),
  });
  const agentKeys = { capability: z.number(), rewards: z.array(z.array(z.number())) };
  const largeText = { kind: 'text', maxBytes: 2 ** 28 } as const;
  return {
    prompts: records(z.array(promptSchema), largeText),
    rollouts: records(z.array(z.array(rolloutSchema)), largeText),
    own: records(z.object(agentKeys)),
    peers: records(
      z.array(z.object({ ...agentKeys, id: z.string(), rollouts: z.array(z.array(rolloutSchema)) })),
      largeText,
    ),
  };
}

type ExchangeValue<Name extends keyof ReturnType<typeof exchangeFields>> = ReturnType<
  ReturnType<typeof exchangeFields>[Name]['check']
>;

/** One agent's rollouts of a round, with the rewards that the server gave them. */
export type AgentRound = ExchangeValue<'peers'>[number];
export type OwnRewards = ExchangeValue<'own'>;

export function checkRollouts(rollouts: AgentRound['rollouts'], prompts: number, groupSize: number): void {
  if (rollouts.length !== prompts) throw refuse(`it answers ${rollouts.length} prompts, and the round has ${prompts}`);
  const badIndex = rollouts.findIndex(({ length }) => length !== groupSize);
  if (badIndex >= 0)
    throw refuse(`it has ${rollouts[badIndex].length} rollouts for prompt ${badIndex + 1}, and not ${groupSize}`);
}

/** For each agent, its mean reward in those of the last rounds that it took part in. */
export type RewardHistory = Readonly<Record<string, readonly { round: number; reward: number }[]>>;

/**
 * The server verifies every rollout itself, since it trusts no agent's rewards. It estimates each agent's capability from
 * the first `ordinaryPerGroup` rollouts of each group, which did not come from a search.
 */
export async function verifyRollouts(
  submitted: ReadonlyMap<string, AgentRound['rollouts']>,
  problems: readonly TextRecord[],
  history: RewardHistory,
  context: RoundInfo & { verifier: Verifier; window: number; ordinaryPerGroup: number },
): Promise<{ agents: AgentRound[]; history: RewardHistory }> {
  const { verifier, round, window, ordinaryPerGroup } = context;
  const groups = [...submitted.values()].flatMap((agentRollouts) =>
    agentRollouts.map((rollouts, i) => ({ record: problems[i], rollouts })),
  );
  const groupRewards = await computeRewards(verifier, groups, context);
  const recent = new Map(
    Object.entries(history).map(([id, rounds]) => [id, rounds.filter((entry) => entry.round > round - window)]),
  );
  const agents = [...submitted].map(([id, rollouts]) => {
    const rewards = groupRewards.splice(0, problems.length);
    const rounds = [
      ...(recent.get(id) ?? []),
      { round, reward: mean(rewards.flatMap((group) => group.slice(0, ordinaryPerGroup))) },
    ];
    recent.set(id, rounds);
    return { id, rollouts, rewards, capability: mean(rounds.map(({ reward }) => reward)) };
  });
  return { agents, history: pickBy(Object.fromEntries(recent), ({ length }) => length > 0) };
}
