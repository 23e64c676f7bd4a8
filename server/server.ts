import { DisposerStack } from '../shared/async/disposer-stack.js';
import { openAccessRecords } from './access/open-access-stores.js';
import {
  type Frontend,
  type FrontendOptions,
  openFrontend,
  openSimulationFrontend,
  type WorkerEndpoint,
} from './frontend.js';
import { createSingleJobAdmin } from './jobs/single-job-admin.js';
import { withEventLog } from './monitoring/event-log.js';
import { RunRouter } from './rpc/run-router.js';
import { type RunHandle, startRun } from './run/lifecycle.js';
import { openRun, type RunOptions } from './run/open-run.js';
import type { Run } from './run/run.js';

export interface ServerOptions extends RunOptions, FrontendOptions {
  /** For a simulation whose workers are on other machines. */
  readonly workerEndpoint?: WorkerEndpoint;
}

export interface RunServer extends RunHandle, Pick<Frontend, 'address' | 'trust' | 'open'> {}

/** Starts a server for one job: it opens the run, listens for clients, and starts the rounds. */
export async function startServer(options: ServerOptions): Promise<RunServer> {
  const onEvent = await withEventLog(options.log, options.onEvent);
  return DisposerStack.disposeOnError(async (disposers) => {
    const run = await openRun({ ...options, onEvent }, disposers);
    const frontend = options.simulation
      ? await openSimulationFrontend(options.workerEndpoint, disposers)
      : await openDeploymentFrontend(run, options, disposers);
    frontend.router.setRun(run);
    const handle = await startRun(run, disposers, options.term);
    return { ...handle, address: frontend.address, trust: frontend.trust, open: frontend.open };
  });
}

async function openDeploymentFrontend(run: Run, options: ServerOptions, disposers: DisposerStack): Promise<Frontend> {
  const access = await openAccessRecords(options.out, options.term, disposers);
  const router = new RunRouter({ moreJobs: false, access });
  const jobs = createSingleJobAdmin(run, access.audit);
  return openFrontend({ folder: options.out, access, router, jobs }, options, disposers);
}
