import type { Metrics, Plugin } from '../federation/contract.js';
import { resolveWrittenJob } from '../jobs/node/resolve.js';
import { type ComputeOptions, checkComputeOptions } from '../kernels/engine-settings.js';
import { onAbort } from '../shared/async/abort.js';
import { CoveyError, inputError } from '../shared/errors.js';
import { callAdmin, getDashboardLinks } from './access/admin-client.js';
import type { ServerEvent } from './events.js';
import type { FrontendOptions } from './frontend.js';
import { startQueueServer } from './queue-server.js';
import { type FinishedRun, ServerStoppedError } from './run/lifecycle.js';
import { startServer } from './server.js';
import type { TrackerOptions } from './trackers/run-tracking.js';

export type { ServerEvent };
export { CoveyError };

export interface ServeOptions extends ComputeOptions, Omit<FrontendOptions, 'callRate' | 'term'> {
  /** The server's folder. Starting again in it resumes. */
  readonly out: string;
  readonly plugins?: readonly Plugin[];
  readonly maxSpoolBytes?: number;
  /** Where each round's metrics also go. */
  readonly trackers?: TrackerOptions;
  /** Closes the server. */
  readonly signal?: AbortSignal;
  onEvent?(event: ServerEvent): void;
}

export interface InviteOptions {
  readonly uses?: number;
  readonly validSeconds?: number;
  readonly name?: string;
  readonly group?: string;
  readonly address?: string;
  /** With `false`, sites check the certificate against their system's authorities, in place of its fingerprint. */
  readonly pin?: boolean;
  readonly browser?: boolean;
  readonly relay?: boolean;
}

export interface RunResult {
  readonly rounds: number;
  readonly metrics: Metrics;
  readonly modelSha256: string;
  readonly modelPath?: string;
  readonly serverModelPath?: string;
  readonly reportPath: string;
}

export interface Server {
  readonly address: string;
  readonly dashboardUrl: string;
  invite(options?: InviteOptions): Promise<string>;
  revoke(site: string): Promise<void>;
  sites(): Promise<{ name: string; group: string; revoked: boolean; present: boolean }[]>;
  /** Stops now. What was unfinished resumes at the next start, and clients keep trying to reach it. */
  close(): Promise<void>;
}

export interface JobServer extends Server {
  /** Settles once the run has ended, its clients have left and the server has closed. */
  readonly finished: Promise<RunResult>;
}

export interface QueueServer extends Server {
  /** Resolves when the job has finished, and rejects if it fails or is cancelled, or if the server closes first. */
  run(name: string, job: unknown): Promise<RunResult>;
  cancel(name: string): Promise<void>;
}

const toRunResult = ({ last, modelSha256, modelPath, serverModelPath, reportPath }: FinishedRun): RunResult => ({
  rounds: last.round,
  metrics: last.metrics,
  modelSha256,
  modelPath,
  serverModelPath,
  reportPath,
});

/** The part of the API that both kinds of server have. */
async function createServerApi(
  { out, signal }: ServeOptions,
  { address, close }: Pick<Server, 'address' | 'close'>,
): Promise<Server> {
  const dashboardUrl = (await getDashboardLinks(out)).url;
  onAbort(signal, () => void close().catch(() => {}));
  return {
    address,
    dashboardUrl,
    async invite({ uses = 1, validSeconds = 86_400, pin = true, browser, relay, ...rest } = {}) {
      const request = { ...rest, uses, validSeconds, byAuthority: !pin, forBrowser: browser, forRelay: relay };
      return (await callAdmin(out, 'Invite', request)).invitation;
    },
    revoke: async (site) => void (await callAdmin(out, 'Revoke', { site })),
    sites: async () => (await callAdmin(out, 'ListSites', {})).sites,
    close,
  };
}

/** As `covey server JOB`. The job is what a job file holds, with its paths relative to the working directory. */
export async function serve(job: unknown, options: ServeOptions): Promise<JobServer> {
  const server = await startServer({ ...options, job: await resolveWrittenJob(job, options.plugins) });
  const finished = server.finished.finally(() => server.drain()).then(toRunResult);
  finished.catch(() => {});
  return { ...(await createServerApi(options, server)), finished };
}

/** As `covey server` with no job. */
export async function serveQueue(options: ServeOptions): Promise<QueueServer> {
  checkComputeOptions(options);
  const waiters = new Map<string, { resolve(result: RunResult): void; reject(error: unknown): void }>();
  const takeWaiter = (name: string) => {
    const waiter = waiters.get(name);
    waiters.delete(name);
    return waiter;
  };
  const daemon = await startQueueServer({
    ...options,
    onEvent(event) {
      if (!('job' in event)) options.onEvent?.(event);
      else if (event.event === 'finished') takeWaiter(event.job)?.resolve(toRunResult(event.finished));
      else if (event.event !== 'began') takeWaiter(event.job)?.reject(new CoveyError('failed', event.reason));
    },
  });
  const rejectAll = (error: unknown = new ServerStoppedError()) => {
    for (const name of waiters.keys()) takeWaiter(name)?.reject(error);
  };
  daemon.stopped.then(() => rejectAll(), rejectAll);
  return {
    ...(await createServerApi(options, daemon)),
    run: (name, job) =>
      new Promise((resolve, reject) => {
        if (waiters.has(name)) throw inputError(`"${name}" has been submitted and has not ended.`);
        waiters.set(name, { resolve, reject });
        callAdmin(options.out, 'SubmitJob', { name, jobJson: JSON.stringify(job) }).catch((error) =>
          takeWaiter(name)?.reject(error),
        );
      }),
    cancel: async (name) => void (await callAdmin(options.out, 'CancelJob', { name })),
  };
}
