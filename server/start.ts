import { basename, resolve } from 'node:path';
import { inputError } from '../shared/errors.js';
import type { Jobs } from './admin.js';
import { Cancelled, statusOf, Waiting } from './job-status.js';
import { openSitting, type Sitting, type SittingOptions } from './sitting.js';
import {
  type Doorway,
  openLocalStation,
  openStation,
  type Records,
  type Station,
  type StationOptions,
} from './station.js';
import { logging } from './watch/log.js';

export interface ServerOptions extends SittingOptions, StationOptions {
  readonly doorway?: Doorway;
}

export interface Server extends Sitting, Pick<Station, 'address' | 'trust' | 'open'> {}

/** A server with one job, which closes when that is done. */
export async function startServer(options: ServerOptions): Promise<Server> {
  const { out, simulation, job } = options;
  const name = basename(resolve(out));
  const waiting = new Waiting(await logging(options.log, options.onEvent));
  const jobs = ({ audit }: Records): Jobs => ({
    async submit() {
      throw inputError('This server was started with its one job. For a queue, start "covey server" with none.');
    },
    async cancel(request) {
      if (request.name && request.name !== name) throw inputError(`This server's one job is "${name}".`);
      (await opening).fail(new Cancelled());
      audit.record('cancelled', { job: name });
      return { name };
    },
    async list() {
      const { last, end } = (await opening).run;
      const state = end ? (end.failure ? 'failed' : 'finished') : 'running';
      return { jobs: [statusOf({ name, job: job.job, last, note: end?.failure ?? waiting.note }, state)] };
    },
  });

  let station!: Station;
  const opening = openSitting({ ...options, onEvent: waiting.onEvent }, async (run, cleanUps) => {
    station = await (simulation
      ? openLocalStation(options.doorway)
      : openStation({ folder: out, moreJobs: false, jobs }, options));
    cleanUps.add(() => station.close());
    station.reception.serve(run);
  });
  return { ...(await opening), address: station.address, trust: station.trust, open: station.open };
}
