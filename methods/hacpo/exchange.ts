import * as z from 'zod';
import type { TextRecord } from '../../datasets/texts.js';
import type { Verifier } from '../../datasets/verifiers.js';
import { records, refuse } from '../../shared/fields.js';
import { promptSchema } from '../../shared/prompt.js';
import { mean, pickBy } from '../../shared/records.js';
import { judge, type Occasion } from '../common/judging.js';
import { MAX_CHARACTERS_PER_TOKEN } from '../common/texts.js';

/** All that crosses the wire. Rollouts come as a list for each of the round's prompts, in their order. */
export function exchangeFields(maxTokens: number) {
  const written = z.strictObject({
    text: z.string().max(maxTokens * MAX_CHARACTERS_PER_TOKEN),
    finished: z.boolean(),
    /** Summed over the writer's own tokens. It cannot be checked, but the band bounds what a false one can do. */
    logProb: z.number().min(-1e30).max(0),
    tokens: z.int().min(1).max(maxTokens),
  });
  const agent = { capability: z.number(), rewards: z.array(z.array(z.number())) };
  const large = { kind: 'text', maxBytes: 2 ** 28 } as const;
  return {
    prompts: records(z.array(promptSchema), large),
    rollouts: records(z.array(z.array(written)), large),
    own: records(z.object(agent)),
    peers: records(z.array(z.object({ ...agent, id: z.string(), rollouts: z.array(z.array(written)) })), large),
  };
}

type Value<Name extends keyof ReturnType<typeof exchangeFields>> = ReturnType<
  ReturnType<typeof exchangeFields>[Name]['check']
>;

/** One agent's round, as the server has judged it. */
export type Agent = Value<'peers'>[number];
export type Standing = Value<'own'>;

export function checkRollouts(rollouts: Agent['rollouts'], prompts: number, groupSize: number): void {
  if (rollouts.length !== prompts) throw refuse(`it answers ${rollouts.length} prompts, and the round has ${prompts}`);
  const odd = rollouts.findIndex(({ length }) => length !== groupSize);
  if (odd >= 0) throw refuse(`it has ${rollouts[odd].length} rollouts for prompt ${odd + 1}, and not ${groupSize}`);
}

/** For each agent, its mean reward in those of the last rounds that it took part in. */
export type History = Readonly<Record<string, readonly { round: number; reward: number }[]>>;

/**
 * The server's part: it believes no agent's word on what is right, and keeps track of how capable each is by the
 * first `ordinary` rollouts of each group, which no search has picked.
 */
export async function verifyAll(
  submitted: ReadonlyMap<string, Agent['rollouts']>,
  problems: readonly TextRecord[],
  history: History,
  context: Occasion & { verifier: Verifier; window: number; ordinary: number },
): Promise<{ agents: Agent[]; history: History }> {
  const { verifier, round, window, ordinary } = context;
  const groups = [...submitted.values()].flatMap((all) =>
    all.map((rollouts, i) => ({ record: problems[i], rollouts })),
  );
  const judged = await judge(verifier, groups, context);
  const recent = new Map(
    Object.entries(history).map(([id, rounds]) => [id, rounds.filter((each) => each.round > round - window)]),
  );
  const agents = [...submitted].map(([id, rollouts]) => {
    const rewards = judged.splice(0, problems.length);
    const rounds = [
      ...(recent.get(id) ?? []),
      { round, reward: mean(rewards.flatMap((group) => group.slice(0, ordinary))) },
    ];
    recent.set(id, rounds);
    return { id, rollouts, rewards, capability: mean(rounds.map(({ reward }) => reward)) };
  });
  return { agents, history: pickBy(Object.fromEntries(recent), ({ length }) => length > 0) };
}
