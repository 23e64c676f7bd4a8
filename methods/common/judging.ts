import type { TextRecord } from '../../datasets/texts.js';
import type { Verifier } from '../../datasets/verifiers.js';
import { CoveyError, messageOf } from '../../shared/errors.js';

/** A client and a federation are both one. */
export interface Occasion {
  readonly round: number;
  warn(message: string): void;
}

interface Responses {
  readonly record: TextRecord;
  readonly rollouts: readonly { readonly text: string; readonly finished: boolean }[];
}

/**
 * The reward of each response. One that was cut short scores 0. So does one that the verifier fails on, with a warning:
 * a single odd text must not stop a run. A verifier that fails on everything is broken, and that is an error.
 */
export async function judge(
  verifier: Verifier,
  groups: readonly Responses[],
  { round, warn }: Occasion,
): Promise<number[][]> {
  const failures: string[] = [];
  let judged = 0;
  const rewardOf = async (text: string, { where, prompt = '', reference = '' }: TextRecord) => {
    judged++;
    try {
      const verdict = await verifier.verify(text, { prompt, reference, round });
      const reward = typeof verdict === 'boolean' ? Number(verdict) : verdict;
      if (typeof reward === 'number' && reward >= 0 && reward <= 1) return reward;
      throw new Error(`it gave ${verdict}, and not true, false or a number from 0 to 1`);
    } catch (error) {
      failures.push(`${where}: ${messageOf(error)}`);
      return 0;
    }
  };
  const rewards: number[][] = [];
  for (const { record, rollouts } of groups) {
    const group: number[] = [];
    for (const { text, finished } of rollouts) group.push(finished ? await rewardOf(text, record) : 0);
    rewards.push(group);
  }

  const failed = `The verifier "${verifier.name}" failed on ${failures.length} of ${judged} responses`;
  if (failures.length === judged && judged > 1)
    throw new CoveyError('failed', `${failed}, first for ${failures[0]}. Mend it, and repeat the command to go on.`);
  if (failures.length > 0) warn(`${failed}, which score 0. The first was for ${failures[0]}`);
  return rewards;
}
