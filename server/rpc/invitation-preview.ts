import { layoutSchema } from '../../datasets/layouts.js';
import { dataSchema } from '../../datasets/schema.js';
import { describeDataRequest } from '../../domains/data-request.js';
import type { InvitationPreview, JobPreview } from '../../federation/invitation-preview.js';
import { type Job, resolveCohortRules } from '../../federation/job.js';
import { resolveJob } from '../../jobs/resolve.js';
import type { Authenticator, CallCredentials } from '../access/authenticator.js';
import { listPreferredMetrics } from '../monitoring/preferred-metrics.js';
import type { Run } from '../run/run.js';
import type { JobAdmin } from './admin-handlers.js';
import type { RunRouter, RunService } from './run-router.js';

const END_STATES = ['finished', 'failed', 'cancelled'];

/** What a joining site's data would be held against. It has the names of columns, and no site's statistics. */
function describeExpectedData(run: Run | undefined): Pick<JobPreview, 'schema' | 'layout' | 'isLayoutSettled'> {
  if (!run) return {};
  if (run.schema) return { schema: dataSchema.safeParse(run.schema).data };
  const expected = run.testDescription
    ? { layout: run.testDescription, isSettled: true }
    : run.siteLayouts.findCommonest();
  if (!expected) return {};
  const layout = layoutSchema.omit({ header: true, leftOut: true }).parse(expected.layout);
  return { layout, isLayoutSettled: expected.isSettled };
}

async function buildJobPreview(service: RunService): Promise<JobPreview> {
  const { runId, jobJson } = service.createHandlers({ owner: 'preview' }, {}).getJob();
  const { run } = service;
  const job: Job = JSON.parse(jobJson);
  const expected = describeExpectedData(run);
  // The page has no plugins, so it cannot run a job that does not resolve without them.
  const resolved = await resolveJob(job).catch(() => undefined);
  return {
    // A relay knows no name for its run.
    name: run?.name ?? '',
    runId,
    about: run?.job.about,
    jobJson,
    rounds: job.rounds,
    clientCount: resolveCohortRules(job).count,
    groups: job.clients.groups?.map(({ name }) => name) ?? [],
    trains: !resolved?.definition.analytic,
    request: resolved && describeDataRequest(resolved, expected.schema, expected.layout),
    preferredMetrics: resolved ? listPreferredMetrics(resolved.job) : [],
    ...expected,
  };
}

/**
 * Answers the join page, whose bearer is an invitation's token or an enrolled site's ticket. It uses up no invitation.
 * `jobName` is a job whose end the caller may have missed.
 */
export async function previewInvitation(
  { authenticator, router, jobs }: { authenticator: Authenticator; router: RunRouter; jobs: JobAdmin },
  credentials: CallCredentials,
  jobName: string | null,
): Promise<InvitationPreview> {
  const { state, group } = authenticator.checkInvitation(credentials);
  if (state !== 'open') return { state };
  const { service } = router;
  const job = service && (await buildJobPreview(service));
  const name = jobName || job?.name;
  const status = (await jobs.list()).jobs.find((each) => each.name === name && END_STATES.includes(each.state));
  return { state, group, job, end: status && { state: status.state, note: status.note } };
}
