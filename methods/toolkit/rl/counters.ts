import * as z from 'zod';
import type { Metrics } from '../../../federation/contract.js';
import { counter, type Field, metric, records } from '../../../federation/fields.js';
import type { Counters, RlHooks } from './hooks.js';

const BASE_COUNTERS = ['rollouts', 'tokens', 'entropy', 'truncated', 'reward', 'ratios', 'clipped'];

/** A learned reward may add up to anything. */
const signedCounter = { ...metric(), unweighted: true };

/** The reply's fields for the totals, and the function that fills them. */
export function defineCounters(hooks: Pick<RlHooks, 'counterNames' | 'usesVerifier'>) {
  const byName = <T>(value: (name: string) => T) =>
    Object.fromEntries([...BASE_COUNTERS, ...hooks.counterNames].map((name) => [name, value(name)]));
  return {
    fields: byName((name): Field<number> => (!hooks.usesVerifier && /reward$/i.test(name) ? signedCounter : counter())),
    fill: (counters: Counters) => byName((name) => counters[name] ?? 0),
  };
}

/** A share of nothing comes out as NaN, and is left out of the report. */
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

export const broadcastField = () => records(z.record(z.string(), z.array(z.number()).readonly()));
