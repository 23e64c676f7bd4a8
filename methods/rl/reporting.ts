import * as z from 'zod';
import { type Field, metric, records, tally } from '../../shared/fields.js';
import type { Metrics } from '../contract.js';
import type { Parts, Totals } from './parts.js';

const COUNTED = ['rollouts', 'tokens', 'entropy', 'truncated', 'reward', 'ratios', 'clipped'];

/** A learned reward may add up to anything. */
const signed = { ...metric(), unweighted: true };

/** The reply's fields for the totals, and the function that fills them. */
export function totalsOf(parts: Pick<Parts, 'totals' | 'verified'>) {
  const byName = <T>(value: (name: string) => T) =>
    Object.fromEntries([...COUNTED, ...parts.totals].map((name) => [name, value(name)]));
  return {
    fields: byName((name): Field<number> => (!parts.verified && /reward$/i.test(name) ? signed : tally())),
    fill: (totals: Totals) => byName((name) => totals[name] ?? 0),
  };
}

/** A share of nothing comes out as NaN, and is left out of the report. */
export const metricsOf = ({ rollouts, tokens, entropy, truncated, reward, ratios, clipped }: Totals): Metrics => ({
  reward: reward / rollouts,
  rollouts,
  responseTokens: tokens / rollouts,
  entropy: entropy / tokens,
  truncated: truncated / rollouts,
  clipped: clipped / ratios,
});

export const notesField = () => records(z.record(z.string(), z.array(z.number()).readonly()));
