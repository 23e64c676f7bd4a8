import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { formatRoundCount, formatRoundOutOf } from '../../federation/schedule.js';
import type { JobStatus } from '../../protos/messages.js';
import { callAdmin, ServerUnreachableError } from '../../server/access/admin-client.js';
import { ADMIN_FILE } from '../../server/access/admin-file.js';
import { describeKeptRound } from '../../server/run/best-round.js';
import { isRunFolder, readStatus } from '../../server/storage/run-folder.js';
import { pluralize } from '../../shared/format.js';
import type { AdminFlags } from '../flags.js';
import { formatMetrics, formatTable } from '../format.js';
import type { Output } from '../output.js';
import { formatSteps } from '../progress.js';

type LiveStatus = Partial<Pick<JobStatus, 'note' | 'progress'>>;

/** The most clients whose progress is printed. `--json` has them all. */
const MAX_SHOWN_CLIENTS = 10;

function showClientSteps(output: Output, progress: JobStatus['progress']): void {
  for (const steps of progress.slice(0, MAX_SHOWN_CLIENTS)) output.print(`${steps.client}: ${formatSteps(steps)}`);
  const others = progress.length - MAX_SHOWN_CLIENTS;
  if (others > 0) output.print(`and ${pluralize(others, 'more client')}`);
}

/** Only the running server knows how its open round stands. A simulation, or a queue's job folder, names none to ask. */
async function fetchLiveStatus(folder: string): Promise<LiveStatus> {
  if (!existsSync(join(folder, ADMIN_FILE))) return {};
  try {
    const { jobs } = await callAdmin(folder, 'ListJobs', {});
    return { note: jobs[0]?.note || undefined, progress: jobs[0]?.progress };
  } catch (error) {
    if (error instanceof ServerUnreachableError) return { note: 'Its server does not answer.' };
    throw error;
  }
}

async function showRun(output: Output, folder: string): Promise<void> {
  const { state, failure, endedEarly, method, job, round, rounds, history, kept, engine } = await readStatus(folder);
  const last = history.at(-1);
  const metrics = ((state === 'finished' && kept) || last)?.metrics ?? {};
  const { note, progress }: LiveStatus = state === 'running' ? await fetchLiveStatus(folder) : {};
  output.record({
    event: 'status',
    state,
    failure,
    endedEarly,
    method,
    round,
    rounds,
    best: last?.best,
    metrics,
    note,
    progress,
    engine,
  });
  output.print(`${state}: ${method}, ${round} of ${formatRoundCount(rounds)} done`);
  if (history.length) output.print(formatMetrics(metrics));
  const reason = failure ?? endedEarly ?? note;
  if (reason) output.print(reason);
  const keptNote = describeKeptRound(job, last);
  if (keptNote) output.print(keptNote);
  showClientSteps(output, progress ?? []);
  if (state === 'interrupted') output.print('Repeat its command to go on.');
}

async function showJobs(output: Output, server: string | undefined): Promise<void> {
  const { jobs } = await callAdmin(server, 'ListJobs', {});
  for (const job of jobs) output.record({ event: 'status', ...job });
  const rows = jobs.map(({ name, state, method, round, rounds, metrics, note }) => [
    name,
    state,
    method,
    formatRoundOutOf(round, rounds),
    note || formatMetrics(metrics),
  ]);
  output.print(
    jobs.length
      ? formatTable([['job', 'state', 'method', 'rounds', ''], ...rows], 'left')
      : 'No job has been submitted.',
  );
  showClientSteps(
    output,
    jobs.flatMap(({ progress }) => progress),
  );
}

/** Whether the path is a server's folder, or an admin.json that was copied from one. */
const namesServer = (path: string) =>
  existsSync(join(path, ADMIN_FILE)) || statSync(path, { throwIfNoEntry: false })?.isFile();

/** A run folder is read directly, which needs no server. A server's folder lists its jobs through the admin service. */
export function run(output: Output, folder: string | undefined, { server }: AdminFlags): Promise<void> {
  if (folder === undefined) return showJobs(output, server);
  if (namesServer(folder) && !isRunFolder(folder)) return showJobs(output, folder);
  return showRun(output, folder);
}
