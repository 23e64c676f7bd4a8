import {
  type DashboardOverview,
  hasEnded,
  type JobSummary,
  type JobView,
  type ServerSite,
} from '../../federation/dashboard.js';
import { findHeadline } from '../../federation/metrics/headline.js';
import { compareNames } from '../../shared/objects.js';
import { siteOwnerId } from '../access/authenticator.js';
import type { SiteRegistry } from '../access/site-registry.js';
import type { JobAdmin } from '../rpc/admin-handlers.js';
import type { RunRouter } from '../rpc/run-router.js';
import { buildLiveView } from './job-view.js';

const MAX_LISTED_SITES = 200;
/** A job's score is read from its own database, so only the latest jobs are listed with one. */
const MAX_SCORED_JOBS = 50;

export interface DashboardSources {
  readonly jobs: JobAdmin;
  readonly router: RunRouter;
  readonly siteRegistry: SiteRegistry;
}

/** The names of the jobs that a page shows. */
export interface JobSelection {
  readonly job?: string;
  readonly compare?: string;
}

function listSites({ siteRegistry, router }: DashboardSources, waitingOwners: ReadonlySet<string>): ServerSite[] {
  const getState = (owner: string) => {
    if (router.service?.roster.getClients(owner).length) return 'connected';
    return waitingOwners.has(owner) ? 'waiting for a job' : 'not connected';
  };
  const sites = new Map<string, ServerSite>();
  for (const { name, group, revoked } of siteRegistry.sites)
    sites.set(name, { name, group, state: revoked ? 'revoked' : getState(siteOwnerId(name)) });
  for (const { name, group } of siteRegistry.openInvitations)
    if (name) sites.set(name, { name, group, state: 'invited' });
  return [...sites.values()].sort((a, b) => compareNames(a.name, b.name));
}

/** The admin's list calls a job running from when its inputs are read until the server has stopped. */
async function listJobs({ jobs, router }: DashboardSources, isLast: boolean): Promise<JobSummary[]> {
  const statuses = (await jobs.list()).jobs;
  const current = statuses.find((status) => !hasEnded(status));
  return statuses.map((status) => {
    const { name, state, method, round, rounds, note } = status;
    const summary = { name, state, method, round, rounds, note };
    if (isLast && status === current) return { ...summary, state: 'interrupted', note: '' };
    return state === 'running' && router.run?.name !== name ? { ...summary, state: 'starting' } : summary;
  });
}

export async function buildOverview(
  sources: DashboardSources,
  selection: JobSelection,
  { isLast = false } = {},
): Promise<DashboardOverview> {
  const { router } = sources;
  const jobs = await listJobs(sources, isLast);
  const waitingCallers = router.waitingCallers.list();
  const sites = listSites(sources, new Set(waitingCallers.map(({ owner }) => owner)));
  const findJob = (name?: string) => jobs.find((job) => job.name === name);
  const shown = findJob(selection.job) ?? jobs.find((job) => !hasEnded(job)) ?? jobs.at(-1);
  const compared = findJob(selection.compare);

  async function buildView({ name, state, note }: JobSummary): Promise<JobView | undefined> {
    if (router.run?.name === name) return buildLiveView(router.run, { state, note }, sites);
    const stored = await sources.jobs.readStoredView?.(name);
    return stored && { ...stored, state, note };
  }
  const views = new Map<JobSummary | undefined, JobView | undefined>();
  for (const job of new Set([shown, compared, ...jobs.slice(-MAX_SCORED_JOBS)]))
    if (job) views.set(job, await buildView(job));

  return {
    report: views.get(shown),
    compared: compared === shown ? undefined : views.get(compared),
    jobs: jobs.map((job) => {
      const view = views.get(job);
      return view ? { ...job, round: view.round, headline: findHeadline(view) } : job;
    }),
    hasQueue: sources.jobs.readStoredView !== undefined,
    sites: sites.slice(0, MAX_LISTED_SITES),
    siteCount: sites.length,
    unnamedWaitingCount: waitingCallers.filter(({ site }) => !site).length,
    isLast,
  };
}
