import { basename, resolve } from 'node:path';
import { inputError } from '../shared/errors.js';
import {
  type Frontend,
  type FrontendOptions,
  openFrontend,
  openSimulationFrontend,
  type ServerStores,
  type WorkerEndpoint,
} from './frontend.js';
import { buildJobStatus, JobCancelledError, StragglerTracker } from './jobs/status.js';
import { withEventLog } from './monitoring/event-log.js';
import type { JobAdmin } from './rpc/admin-handlers.js';
import { type RunHandle, type StartRunOptions, startRun } from './run/lifecycle.js';

export interface ServerOptions extends StartRunOptions, FrontendOptions {
  readonly doorway?: WorkerEndpoint;
}

export interface RunServer extends RunHandle, Pick<Frontend, 'address' | 'trust' | 'open'> {}

/** A server with one job, which closes when that is done. */
export async function startServer(options: ServerOptions): Promise<RunServer> {
  const { out, simulation, job } = options;
  const name = basename(resolve(out));
  const stragglers = new StragglerTracker(await withEventLog(options.log, options.onEvent));
  const jobs = ({ audit }: ServerStores): JobAdmin => ({
    async submit() {
      throw inputError('This server was started with its one job. For a queue, start "covey server" with none.');
    },
    async cancel(request) {
      if (request.name && request.name !== name) throw inputError(`This server's one job is "${name}".`);
      (await startingRun).fail(new JobCancelledError());
      audit.record('cancelled', { job: name });
      return { name };
    },
    async list() {
      const { last, end } = (await startingRun).run;
      const state = end ? (end.failure ? 'failed' : 'finished') : 'running';
      return { jobs: [buildJobStatus({ name, job: job.job, last, note: end?.failure ?? stragglers.note }, state)] };
    },
  });

  let frontend!: Frontend;
  const startingRun = startRun({ ...options, onEvent: stragglers.onEvent }, async (run, disposers) => {
    frontend = await (simulation
      ? openSimulationFrontend(options.doorway)
      : openFrontend({ folder: out, moreJobs: false, jobs }, options));
    disposers.add(() => frontend.close());
    frontend.router.setRun(run);
  });
  return { ...(await startingRun), address: frontend.address, trust: frontend.trust, open: frontend.open };
}
