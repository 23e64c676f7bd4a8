import { type Domain, type Federation, SettingError, type Setup } from '../../../index.js';
import { armProbabilities, type Beliefs, type ExplorationCriteria, explorationMetrics, sampleArms } from './beliefs.js';

export function checkSuccessRatesVisible({ privacy }: Setup['job']): void {
  if (privacy.secureAggregation || privacy.dp)
    throw new SettingError(
      ['method', 'explore'],
      "choosing clients takes each one's own success rate, which this job's privacy hides.",
    );
}

interface ClientDraws extends ExplorationCriteria {
  readonly count: number;
  readonly trialsPerDraw: number;
  readonly maxPerClient?: number;
}

/** Draws clients from the cohort with replacement, and reports the draws' expected gains as metrics. */
export function sampleClients(
  { random, report }: Pick<Federation<Domain>, 'random' | 'report'>,
  beliefs: Beliefs,
  cohort: readonly string[],
  { count, trialsPerDraw, maxPerClient, ...criteria }: ClientDraws,
): string[] {
  const probabilities = armProbabilities(beliefs, cohort, trialsPerDraw, criteria);
  const sampled = sampleArms(probabilities, count, random, maxPerClient).map((i) => cohort[i]);
  report(explorationMetrics(beliefs, sampled, probabilities, trialsPerDraw));
  return sampled;
}
