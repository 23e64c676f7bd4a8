import { loadPlugins } from '../../methods/node/plugins.js';
import { checkJob } from '../../methods/registry.js';
import type { ServerEvent } from '../../server/events.js';
import { startService } from '../../server/service.js';
import type { Finished, Sitting } from '../../server/sitting.js';
import { startServer } from '../../server/start.js';
import { inputError } from '../../shared/errors.js';
import { readJobFile } from '../../simulations/job-file.js';
import { type JobFlags, spoolBytes } from '../flags.js';
import { someNames } from '../format.js';
import type { Output } from '../output.js';
import { Progress, recordDone, showBackend } from '../progress.js';
import { closingTables } from '../summary.js';

interface Flags extends JobFlags {
  out: string;
  listen: string;
  tlsCert?: string;
  tlsKey?: string;
  plaintext?: boolean;
  inviteOnly?: boolean;
  allowOrigin?: string[];
  log?: string;
}

function optionsOf(flags: Flags) {
  const { out, listen, backend, plaintext, inviteOnly, tlsCert: cert, tlsKey: key } = flags;
  if (!cert !== !key) throw inputError('--tls-cert and --tls-key go together.');
  return {
    out,
    listen,
    backend,
    plaintext,
    inviteOnly,
    allowOrigins: flags.allowOrigin,
    log: flags.log,
    tls: cert && key ? { cert, key } : undefined,
    maxSpoolBytes: spoolBytes(flags),
  };
}

function sayWhere(
  output: Output,
  { address, open }: { address: string; open: boolean },
  { out, plaintext }: Flags,
): void {
  const how = open
    ? `Join from this machine with: covey client ${address} --data PATH`
    : `Invite a site with: covey invite --server ${out}`;
  output.note(`Listening on ${address}. ${how}`);
  output.note(`To watch in a browser: covey dashboard --server ${out}`);
  if (plaintext) output.note('TLS is off: anyone on the path can read and change all traffic, credentials included.');
}

/** Shows one run after another. */
class Display {
  #progress: Progress;
  #over = false;

  constructor(private readonly output: Output) {
    this.#progress = new Progress(output);
  }

  readonly show = (event: ServerEvent) => {
    if (event.event !== 'joined' && event.event !== 'left') this.#progress.show(event);
    else if (!this.#over) this.output.note(`${someNames(event.clients)} ${event.event}; ${event.present} here.`);
  };

  begin(rounds: number, { backend, resumedAfter }: Sitting): void {
    [this.#progress, this.#over] = [new Progress(this.output), false];
    showBackend(this.output, backend);
    this.#progress.begin(rounds, resumedAfter);
  }

  end(): void {
    this.#over = true;
    this.#progress.end();
  }

  conclude(
    { instance, last, modelPath, serverModelPath, reportPath, modelSha256 }: Finished,
    { backend }: Sitting,
  ): void {
    const { output } = this;
    recordDone(output, { rounds: last.round, metrics: last.metrics, backend: backend.name, modelSha256 });
    output.say(closingTables([{ ...last, method: instance.job.method.name }]));
    if (modelPath) output.say(`Model: ${modelPath}`);
    if (serverModelPath) output.say(`The server's model: ${serverModelPath}`);
    output.say(`Report: ${reportPath}`);
    if (modelPath || serverModelPath) output.say(`modelSha256 ${modelSha256}`);
  }
}

async function serveOne(output: Output, path: string, flags: Flags): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  const display = new Display(output);
  try {
    const job = await checkJob(written, await loadPlugins(flags.plugin));
    const server = await startServer({ ...optionsOf(flags), job, onEvent: display.show });
    sayWhere(output, server, flags);
    display.begin(job.job.rounds, server);
    try {
      display.conclude(await server.finished.finally(() => display.end()), server);
    } finally {
      await server.drain();
    }
  } catch (error) {
    throw locate(error);
  }
}

async function serveQueue(output: Output, flags: Flags): Promise<void> {
  if (flags.set) throw inputError('--set needs a job. Give it to "covey submit".');
  const display = new Display(output);
  let sitting: Sitting;
  let running = '';
  const service = await startService({
    ...optionsOf(flags),
    plugins: await loadPlugins(flags.plugin),
    onEvent(event) {
      if (!('job' in event)) return display.show(event);
      const reason = 'reason' in event ? event.reason : undefined;
      if (event.event === 'began' || event.job === running) display.end();
      output.record({
        event: 'job',
        name: event.job,
        state: event.event === 'began' ? 'running' : event.event,
        reason,
      });
      output.say(`Job ${event.job} ${event.event}.${event.event === 'failed' ? ` ${reason}` : ''}`);
      if (event.event === 'finished') display.conclude(event.finished, sitting);
      if (event.event !== 'began') return;
      ({ sitting, job: running } = event);
      display.begin(event.rounds, sitting);
    },
  });
  sayWhere(output, service, flags);
  output.note(`Queue a job with: covey submit JOB --server ${flags.out}`);
  await service.stopped;
}

export const run = (output: Output, path: string | undefined, flags: Flags) =>
  path === undefined ? serveQueue(output, flags) : serveOne(output, path, flags);
