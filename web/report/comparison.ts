// Compares a run with its baseline: over all, and site by site.

import type { Metrics } from '../../federation/contract.js';
import type { Baseline, FinalReport, SiteResult } from '../../federation/final-report.js';
import { findBetterDirection, findInterval } from '../../federation/metrics/descriptions.js';
import { chooseHeadlineMetric, collectLatestMetrics, isMeanOverSites } from '../../federation/metrics/headline.js';
import { pickBy } from '../../shared/objects.js';

/** Whether the run did better than its baseline. It is `unknown` for a metric whose name does not say which way is better. */
export type Outcome = 'better' | 'worse' | 'equal' | 'unknown';

export function judge(metric: string, value: number, baselineValue: number): Outcome {
  const direction = findBetterDirection(metric);
  if (value === baselineValue) return 'equal';
  if (!direction) return 'unknown';
  return value > baselineValue === (direction === 'higher') ? 'better' : 'worse';
}

/** What to call each run: its method, or its folder's name if both have the same. */
export const labelRuns = (report: FinalReport, baseline: Baseline) =>
  report.method === baseline.method
    ? { run: 'this run', baseline: baseline.name === report.name ? 'the baseline' : baseline.name }
    : { run: report.method, baseline: baseline.method };

/** Each run's training loss is on its own rows and its own models, so the two say nothing of each other. */
const listTestMetrics = (metrics: Metrics) => pickBy(metrics, (_, name) => !/^(train|logLikelihood$)/.test(name));

export interface Comparison {
  readonly metric: string;
  readonly value: number;
  readonly baselineValue: number;
  readonly outcome: Outcome;
  /** Whether they differ by less than half the width of a 95% interval. It is missing if neither score has one. */
  readonly isWithinMargin?: boolean;
}

/** Nothing, if the two runs have no test metric in common. */
export function compareRuns(report: FinalReport, baseline: Baseline): Comparison | undefined {
  const own = collectLatestMetrics(report);
  const other = collectLatestMetrics(baseline);
  const common = pickBy(listTestMetrics(own), (_, name) => name in other);
  const headline = chooseHeadlineMetric(common, report);
  if (!headline) return undefined;
  // A pooled score weighs each site by its rows, so it is not held against a mean in which each counts alike.
  const weighsDifferently =
    !report.hasSharedTestSet && isMeanOverSites(own, headline) !== isMeanOverSites(other, headline);
  const metric = weighsDifferently && `${headline}Mean` in common ? `${headline}Mean` : headline;
  const [value, baselineValue] = [own[metric], other[metric]];
  // A mean over sites has no interval of its own. It is at least as uncertain as the pooled score, whose margin stands in.
  const margins = [own, other].flatMap((metrics) => {
    const interval = findInterval(metrics, headline);
    return interval ? [(interval[1] - interval[0]) / 2] : [];
  });
  const isWithinMargin = margins.length > 0 ? Math.abs(value - baselineValue) < Math.max(...margins) : undefined;
  return { metric, value, baselineValue, outcome: judge(metric, value, baselineValue), isWithinMargin };
}

export interface SiteComparison {
  readonly site: SiteResult;
  readonly value?: number;
  readonly baselineValue?: number;
  readonly outcome?: Outcome;
}

const hasSiteScores = ({ sites }: Pick<Baseline, 'sites'>) => sites.some(({ scores }) => scores);

/** Whether all sites end with one model that was scored on one test set, so that its score is each site's. */
export const hasOneScoreForAll = (report: FinalReport, run: FinalReport | Baseline) =>
  report.hasSharedTestSet && !hasSiteScores(run);

/** Nothing, if neither run has scores for single sites. */
export function compareSites(report: FinalReport): { metric: string; rows: SiteComparison[] } | undefined {
  const { baseline } = report;
  const collectSiteMetrics = (run: FinalReport | Baseline): Metrics =>
    hasOneScoreForAll(report, run)
      ? collectLatestMetrics(run)
      : Object.assign({}, ...run.sites.map(({ scores }) => scores?.metrics));
  if (!hasSiteScores(report) && !(baseline && hasSiteScores(baseline))) return undefined;
  const own = listTestMetrics(collectSiteMetrics(report));
  const other = baseline ? collectSiteMetrics(baseline) : {};
  const common = pickBy(own, (_, name) => name in other);
  const metric = chooseHeadlineMetric(common, report) ?? chooseHeadlineMetric(own, report);
  if (!metric) return undefined;

  function listScores(run: FinalReport | Baseline, name: string): Map<string, number | undefined> {
    if (!hasOneScoreForAll(report, run))
      return new Map(run.sites.map((site) => [site.name, site.scores?.metrics[name]]));
    const score = collectLatestMetrics(run)[name];
    return new Map(report.sites.map((site) => [site.name, score]));
  }
  const values = listScores(report, metric);
  const baselineValues = baseline?.areSitesComparable ? listScores(baseline, metric) : undefined;
  const rows = report.sites.map((site) => {
    const value = values.get(site.name);
    const baselineValue = baselineValues?.get(site.name);
    const isCompared = value !== undefined && baselineValue !== undefined;
    return { site, value, baselineValue, outcome: isCompared ? judge(metric, value, baselineValue) : undefined };
  });
  return { metric, rows };
}
