import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { formatRoundCount, formatRoundOutOf } from '../../federation/schedule.js';
import { callAdmin, ServerUnreachableError } from '../../server/access/admin-client.js';
import { ADMIN_FILE } from '../../server/access/admin-file.js';
import { isRunFolder, readStatus } from '../../server/storage/run-folder.js';
import type { AdminFlags } from '../flags.js';
import { formatMetrics, formatTable } from '../format.js';
import type { Output } from '../output.js';

/** Only the running server knows whom it is waiting for. A simulation, or a queue's job folder, names none to ask. */
async function fetchWaitNote(folder: string): Promise<string | undefined> {
  if (!existsSync(join(folder, ADMIN_FILE))) return undefined;
  try {
    const { jobs } = await callAdmin(folder, 'ListJobs', {});
    return jobs[0]?.note || undefined;
  } catch (error) {
    if (error instanceof ServerUnreachableError) return 'Its server does not answer.';
    throw error;
  }
}

async function showRun(output: Output, folder: string): Promise<void> {
  const { state, failure, endedEarly, method, round, rounds, history } = await readStatus(folder);
  const metrics = history.at(-1)?.metrics ?? {};
  const note = state === 'running' ? await fetchWaitNote(folder) : undefined;
  output.record({ event: 'status', state, failure, endedEarly, method, round, rounds, metrics, note });
  output.print(`${state}: ${method}, ${round} of ${formatRoundCount(rounds)} done`);
  if (history.length) output.print(formatMetrics(metrics));
  const reason = failure ?? endedEarly ?? note;
  if (reason) output.print(reason);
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
