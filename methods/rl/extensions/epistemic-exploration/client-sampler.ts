import * as z from 'zod';
import type { Domain, Federation, Setup } from '../../../../federation/contract.js';
import { SettingError } from '../../../../shared/settings.js';
import {
  armProbabilities,
  type Beliefs,
  criteriaSchema,
  type ExplorationCriteria,
  explorationMetrics,
  sampleArms,
} from './beliefs.js';

/** For supervised jobs. A client's trials are some of its own rows, put to the model before it trains. */
export const clientSamplerSchema = criteriaSchema.extend({
  /** How many of the cohort train. By default half. */
  clients: z.int().min(1).optional(),
  rows: z.int().min(1).max(1024).default(8),
});

export function checkSuccessRatesVisible({ privacy }: Setup['job']): void {
  if (privacy.secureAggregation || privacy.dp)
    throw new SettingError(
      ['method', 'explore'],
      "choosing clients takes each one's own success rate, which this job's privacy hides.",
    );
}

/** `count` draws from a cohort, each for `size` trials, and at most `most` of one client. It reports how good they are. */
export function sampleClients(
  { random, report }: Pick<Federation<Domain>, 'random' | 'report'>,
  beliefs: Beliefs,
  cohort: readonly string[],
  { count, size, most, ...criteria }: ExplorationCriteria & { count: number; size: number; most?: number },
): string[] {
  const probabilities = armProbabilities(beliefs, cohort, size, criteria);
  const sampled = sampleArms(probabilities, count, random, most).map((i) => cohort[i]);
  report(explorationMetrics(beliefs, sampled, probabilities, size));
  return sampled;
}
