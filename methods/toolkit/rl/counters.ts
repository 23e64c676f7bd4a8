import * as z from 'zod';
import type { Metrics } from '../../../federation/contract.js';
import { counter, type Field, metric, records } from '../../../federation/fields.js';
import type { Counters, RlHooks } from './hooks.js';

const BASE_COUNTERS = ['rollouts', 'tokens', 'entropy', 'truncated', 'reward', 'ratios', 'clipped'];

/** A learned reward may be negative, which `counter()` refuses. */
const signedCounter = { ...metric(), unweighted: true };

/** The reply's fields for the loop's counters, and a function that fills them from `RolloutContext.counters`. */
export function defineCounters(hooks: Pick<RlHooks, 'counterNames' | 'usesVerifier'>) {
  const byName = <T>(value: (name: string) => T) =>
    Object.fromEntries([...BASE_COUNTERS, ...hooks.counterNames].map((name) => [name, value(name)]));
  const sumsLearnedRewards = (name: string) => !hooks.usesVerifier && /reward$/i.test(name);
  return {
    fields: byName((name): Field<number> => (sumsLearnedRewards(name) ? signedCounter : counter())),
    fill: (counters: Counters) => byName((name) => counters[name] ?? 0),
  };
}

/** The metrics that every RL method reports. A ratio of 0 to 0 is NaN, which the report leaves out. */
export const rolloutMetrics = ({
  rollouts,
  tokens,
  entropy,
  truncated,
  reward,
  ratios,
  clipped,
}: Counters): Metrics => ({
  reward: reward / rollouts,
  rollouts,
  responseTokens: tokens / rollouts,
  entropy: entropy / tokens,
  truncated: truncated / rollouts,
  clipped: clipped / ratios,
});

/** The request's field for `BroadcastStats`. */
export const broadcastField = () => records(z.record(z.string(), z.array(z.number()).readonly()));
