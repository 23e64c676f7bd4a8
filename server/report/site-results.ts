import { getJobAdapter } from '../../domains/index.js';
import type { FinalReport, SiteResult } from '../../federation/final-report.js';
import type { RoundSummary } from '../../federation/report.js';
import { total } from '../../shared/math.js';
import { compareNames } from '../../shared/objects.js';
import type { Run } from '../run/run.js';

const MAX_SITES = 2000;

function countTrainingRows({ job, settings: { simulation }, roster, reports }: Run): Map<string, number | undefined> {
  if (!simulation) return new Map([...roster.members.keys()].map((id) => [id, reports.getDeclaredData(id)?.rows]));
  const counts = simulation.clientRows?.map(({ rows }) => getJobAdapter(job).countTrainingRows(rows));
  return new Map([...simulation.clients].map((id, i) => [id, counts?.[i]]));
}

/** A site that was not drawn for the last round keeps the scores of its own last one. */
function findLatestScores(history: readonly RoundSummary[]): Map<string, NonNullable<SiteResult['scores']>> {
  const latest = new Map<string, NonNullable<SiteResult['scores']>>();
  for (const { round, clientMetrics } of history)
    for (const [site, metrics] of Object.entries(clientMetrics)) latest.set(site, { round, metrics });
  return latest;
}

/** All that the server knows of each site, whatever the job's privacy. `history` ends with the round that the run kept. */
export function listSiteResults(
  run: Run,
  history: readonly RoundSummary[],
): Pick<FinalReport, 'sites' | 'siteCount' | 'contributorCount'> {
  const { members, present, evicted } = run.roster;
  const rows = countTrainingRows(run);
  const scores = findLatestScores(history);
  const contributions = [...members.values()].map((member) => member.contributions ?? 0);
  // Release 0.1.0 counted none, and an endless run forgets sites that have long gone.
  const areCountsWhole = total(contributions) === run.totals.clients;
  const names = [...new Set([...members.keys(), ...present])].sort(compareNames);
  return {
    sites: names.slice(0, MAX_SITES).map((name) => ({
      name,
      isRevoked: evicted.has(name) || undefined,
      trainingRows: rows.get(name),
      contributions: areCountsWhole ? (members.get(name)?.contributions ?? 0) : undefined,
      scores: scores.get(name),
    })),
    siteCount: names.length,
    contributorCount: areCountsWhole ? contributions.filter((count) => count > 0).length : undefined,
  };
}
