import { describeModel } from '../domains/classification/predictors.js';
import { isExternalModel } from '../domains/job-models.js';
import type { ServerEvent } from '../server/events.js';
import { describeKeptRound } from '../server/run/best-round.js';
import type { FinishedRun, RunHandle } from '../server/run/lifecycle.js';
import { formatPresenceChange } from './format.js';
import { showModelTables } from './model-tables.js';
import type { Output } from './output.js';
import { RoundProgress, recordDone, showBackend } from './progress.js';
import { formatResultTables } from './result-tables.js';
import type { ServerFlags } from './server-flags.js';

export function showListenAddress(
  output: Output,
  { address, open, run }: { address: string; open: boolean; run?: RunHandle['run'] },
  { out, plaintext }: ServerFlags,
): void {
  const joinCommand = isExternalModel(run?.job.model)
    ? `covey_client.join("${address}", ...) in Python`
    : `covey client ${address} --data PATH`;
  const joinHint = open
    ? `Join from this machine with: ${joinCommand}`
    : `Invite a site with: covey invite --server ${out}`;
  output.log(`Listening on ${address}. ${joinHint}`);
  output.log(`To watch in a browser: covey dashboard --server ${out}`);
  if (plaintext) output.log('TLS is off: anyone on the path can read and change all traffic, credentials included.');
}

/** Prints a server's events, progress and results, for one run after another. */
export class ServerDisplay {
  #progress: RoundProgress;
  #ended = false;

  constructor(private readonly output: Output) {
    this.#progress = new RoundProgress(output);
  }

  readonly show = (event: ServerEvent) => {
    if (event.event !== 'joined' && event.event !== 'left') this.#progress.show(event);
    else if (!this.#ended) this.output.log(formatPresenceChange(event));
  };

  begin(rounds: number, { backend, resumedAfter }: RunHandle): void {
    this.#progress = new RoundProgress(this.output);
    this.#ended = false;
    showBackend(this.output, backend);
    this.#progress.begin(rounds, resumedAfter);
  }

  end(): void {
    this.#ended = true;
    this.#progress.end();
  }

  showResults(
    { instance, last, kept, endedEarly, model, modelPath, serverModelPath, reportPath, modelSha256 }: FinishedRun,
    { backend }: RunHandle,
  ): void {
    const { output } = this;
    showModelTables(output, describeModel(instance.model, model));
    recordDone(output, {
      rounds: last.round,
      endedEarly,
      best: last.best,
      metrics: kept.metrics,
      backend: backend.name,
      modelSha256,
    });
    const keptNote = describeKeptRound(instance.job, last);
    if (keptNote) output.print(keptNote);
    output.print(formatResultTables([{ ...kept, method: instance.job.method.name }]));
    if (modelPath) output.print(`Model: ${modelPath}`);
    if (serverModelPath) output.print(`The server's model: ${serverModelPath}`);
    output.print(`Report: ${reportPath}`);
    if (modelPath || serverModelPath) output.print(`modelSha256 ${modelSha256}`);
  }
}
