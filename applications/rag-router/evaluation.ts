import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { countRouteTokens } from './answering.js';
import type { StudentDecision } from './decision.js';
import type { MeasuredQuery } from './measurement.js';

const BEST_OF_COUNTS = [1, 2, 4, 8];
const BASELINE_POLICIES = ['rag', 'lc', 'oracle', 'selfRoute'];

export const METRIC_NAMES = [
  'score',
  'tokens',
  'lcRate',
  'routeAccuracy',
  'probeAccuracy',
  'idealLcRate',
  ...BEST_OF_COUNTS.map((count) => `bestOf${count}`),
  ...BASELINE_POLICIES.flatMap((policy) => [`${policy}Score`, `${policy}Tokens`]),
];

/** The score and the cost of each baseline policy on one query. */
export function computeBaselineMetrics(query: MeasuredQuery, options: PreRouteOptions) {
  const { scores, ideal, abstained } = query;
  const costs = countRouteTokens(query, options);
  return {
    ragScore: scores.rag,
    ragTokens: costs.rag,
    lcScore: scores.lc,
    lcTokens: costs.lc,
    oracleScore: scores[ideal],
    oracleTokens: costs[ideal],
    ...(abstained !== undefined && {
      selfRouteScore: scores[abstained ? 'lc' : 'rag'],
      selfRouteTokens: costs.rag + (abstained ? costs.lc : 0),
    }),
  };
}

/** The score and the cost of the student's decision on one query, and those of the baseline policies. */
export function computeQueryMetrics(
  query: MeasuredQuery,
  { route, lcProbability, probeRoute, routerTokens }: StudentDecision,
  options: PreRouteOptions,
) {
  const { scores, ideal } = query;
  const costs = countRouteTokens(query, options);
  const idealProbability = ideal === 'lc' ? lcProbability : 1 - lcProbability;
  return {
    score: scores[route],
    tokens: costs[route] + routerTokens,
    lcRate: Number(route === 'lc'),
    routeAccuracy: Number(route === ideal),
    probeAccuracy: Number(probeRoute === ideal),
    idealLcRate: Number(ideal === 'lc'),
    // The probability that at least one of `count` sampled decisions is the ideal one.
    ...Object.fromEntries(BEST_OF_COUNTS.map((count) => [`bestOf${count}`, 1 - (1 - idealProbability) ** count])),
    ...computeBaselineMetrics(query, options),
  };
}

/** Adds `randomScore`: the expected score of a router that chooses at random, and spends as many tokens. */
export function addRandomBaseline(means: Readonly<Record<string, number>>): Record<string, number> {
  const lcRate = Math.min(1, (means.tokens - means.ragTokens) / (means.lcTokens - means.ragTokens));
  return { ...means, randomScore: means.ragScore + lcRate * (means.lcScore - means.ragScore) };
}
