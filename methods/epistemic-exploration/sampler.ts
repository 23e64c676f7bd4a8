import * as z from 'zod';
import { SettingError } from '../../shared/settings.js';
import type { Domain, Federation, Setup } from '../contract.js';
import { type Beliefs, type Criteria, chancesOf, criteriaSchema, drawFrom, figuresOf } from './beliefs.js';

/** For supervised jobs. A client's trials are some of its own rows, put to the model before it trains. */
export const samplerSchema = criteriaSchema.extend({
  /** How many of the cohort train. By default half. */
  clients: z.int().min(1).optional(),
  rows: z.int().min(1).max(1024).default(8),
});

export function checkVisible({ privacy }: Setup['job']): void {
  if (privacy.secureAggregation || privacy.dp)
    throw new SettingError(
      ['method', 'explore'],
      "choosing clients takes each one's own success rate, which this job's privacy hides.",
    );
}

/** `count` draws from a cohort, each for `size` trials, and at most `most` of one client. It reports how good they are. */
export function drawClients(
  { random, report }: Pick<Federation<Domain>, 'random' | 'report'>,
  beliefs: Beliefs,
  cohort: readonly string[],
  { count, size, most, ...criteria }: Criteria & { count: number; size: number; most?: number },
): string[] {
  const chances = chancesOf(beliefs, cohort, size, criteria);
  const drawn = drawFrom(chances, count, random, most).map((i) => cohort[i]);
  report(figuresOf(beliefs, drawn, chances, size));
  return drawn;
}
