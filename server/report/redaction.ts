// A report gets passed around, so it holds less than the server knows.

import type { Metrics } from '../../federation/contract.js';
import type { FinalReport, PrivacySummary, SiteResult } from '../../federation/final-report.js';
import { pickBy } from '../../shared/objects.js';

const hasFewRows = (metrics: Metrics | undefined, minCount: number) =>
  metrics?.examples !== undefined && metrics.examples < minCount;

/** What the report may say of one site. */
export function redactSite(site: SiteResult, { dp, secureAggregation, minCount }: PrivacySummary): SiteResult {
  const { name, isRevoked, contributions } = site;
  if (dp) return { name, isRevoked };
  if (secureAggregation) return { name, isRevoked, contributions };
  return hasFewRows(site.scores?.metrics, minCount) ? { ...site, scores: undefined, hasFewTestRows: true } : site;
}

/** The rounds, without whatever repeats the scores of a site that `redactSite` withholds. */
export function redactRounds<Rounds extends Pick<FinalReport, 'history' | 'kept'>>(
  rounds: Rounds,
  { dp, secureAggregation, minCount }: PrivacySummary,
  sites: readonly SiteResult[],
): Rounds {
  const withheld = sites.filter(
    ({ scores, hasFewTestRows }) => dp || secureAggregation || hasFewTestRows || hasFewRows(scores?.metrics, minCount),
  );
  const ofOneSite = new Set(withheld.flatMap(({ name }) => [`passAt1.${name}`, 'accuracyWorst']));
  const redactMetrics = (metrics: Metrics) => pickBy(metrics, (_, name) => !ofOneSite.has(name));
  const isShown = (metrics: Metrics) => !dp && !secureAggregation && !hasFewRows(metrics, minCount);
  return {
    ...rounds,
    history: rounds.history.map((round) => ({
      ...round,
      metrics: redactMetrics(round.metrics),
      clientMetrics: pickBy(round.clientMetrics, isShown),
    })),
    kept: rounds.kept && { ...rounds.kept, metrics: redactMetrics(rounds.kept.metrics) },
  };
}

/**
 * Differential privacy rests on nobody's knowing who was drawn. Its epsilon also covers neither the data's statistics nor
 * warnings, which may name a site and describe its rows.
 */
const withoutUnprotectedFacts = (report: FinalReport, safeWarnings: readonly string[]): FinalReport => ({
  ...report,
  timeline: undefined,
  refusals: undefined,
  contributorCount: undefined,
  data: undefined,
  history: report.history.map((round) => ({ ...round, refusals: undefined })),
  warnings: { listed: report.warnings.listed.filter(({ message }) => safeWarnings.includes(message)), droppedCount: 0 },
});

/** A round's count of clients, its bytes and its time each give away how many were drawn. So may the reason for a failure. */
const withoutCohortSizes = (report: FinalReport): FinalReport => ({
  ...report,
  note: report.state === 'failed' ? 'The server has the reason.' : report.note,
  totals: undefined,
  history: report.history.map(({ round, metrics }) => ({ round, metrics, clientMetrics: {} })),
});

/** `safeWarnings` are those that say nothing of any site. */
export function redactReport(whole: FinalReport, safeWarnings: readonly string[]): FinalReport {
  const { privacy, sites } = whole;
  let report: FinalReport = {
    ...redactRounds(whole, privacy, sites),
    sites: sites.map((site) => redactSite(site, privacy)),
  };
  if (privacy.dp) report = withoutUnprotectedFacts(report, safeWarnings);
  if (privacy.dp?.hasSecretCohorts) report = withoutCohortSizes(report);
  return report;
}
