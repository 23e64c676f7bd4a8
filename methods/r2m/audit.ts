import type { Verifier } from '../../datasets/verifiers.js';
import { judge } from '../common/judging.js';
import type { Drawn, Totals, Turn } from '../rl/parts.js';

export const AUDITED = ['verified', 'comparisons', 'agreements'];

/** Counts how often the learned rewards order two responses to a prompt as the verifier does. A tie counts as half. */
export async function audit(turn: Turn, verifier: Verifier, drawn: readonly Drawn[], learned: readonly number[][]) {
  for (const [group, verdicts] of (await judge(verifier, drawn, turn.client)).entries())
    for (const [i, verdict] of verdicts.entries()) {
      turn.count('verified', verdict);
      for (const [j, other] of verdicts.entries()) {
        if (verdict <= other) continue;
        turn.count('comparisons', 1);
        turn.count('agreements', (1 + Math.sign(learned[group][i] - learned[group][j])) / 2);
      }
    }
}

export const findingsOf = ({ verified, rollouts, agreements, comparisons }: Totals) => ({
  verifiedReward: verified / rollouts,
  pairAccuracy: agreements / comparisons,
});
