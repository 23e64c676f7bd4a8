import type { ServerEvent } from '../server/events.js';
import type { Finished, Sitting } from '../server/sitting.js';
import { inputError } from '../shared/errors.js';
import { type JobFlags, spoolBytes } from './flags.js';
import { someNames } from './format.js';
import type { Output } from './output.js';
import { Progress, recordDone, showBackend } from './progress.js';
import { closingTables } from './summary.js';

export interface ServerFlags extends JobFlags {
  out: string;
  listen: string;
  tlsCert?: string;
  tlsKey?: string;
  plaintext?: boolean;
  inviteOnly?: boolean;
  allowOrigin?: string[];
  log?: string;
  database?: string;
  blobs?: string;
  keepBlobs?: number;
  lease?: number;
}

export function stationOf(flags: ServerFlags) {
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

export function sayWhere(
  output: Output,
  { address, open }: { address: string; open: boolean },
  { out, plaintext }: ServerFlags,
): void {
  const how = open
    ? `Join from this machine with: covey client ${address} --data PATH`
    : `Invite a site with: covey invite --server ${out}`;
  output.note(`Listening on ${address}. ${how}`);
  output.note(`To watch in a browser: covey dashboard --server ${out}`);
  if (plaintext) output.note('TLS is off: anyone on the path can read and change all traffic, credentials included.');
}

/** Shows one run after another. */
export class Display {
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
