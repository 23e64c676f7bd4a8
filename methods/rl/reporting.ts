import { z } from 'zod';
import { type Field, records, tally } from '../../shared/fields.js';
import type { Metrics } from '../contract.js';
import type { Parts, Totals } from './parts.js';

const COUNTED = ['rollouts', 'tokens', 'entropy', 'truncated', 'reward', 'ratios', 'clipped'];

/** The reply's fields for the totals, and the function that fills them. */
export function totalsOf(parts: Pick<Parts, 'totals'>) {
  const byName = <T>(value: (name: string) => T) =>
    Object.fromEntries([...COUNTED, ...parts.totals].map((name) => [name, value(name)]));
  return {
    fields: byName((): Field<number> => tally()),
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
