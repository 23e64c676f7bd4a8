import type { Metrics } from '../federation/contract.js';
import type { BestRound } from '../federation/report.js';
import { formatRoundOutOf, isEndless } from '../federation/schedule.js';
import type { BackendInfo } from '../kernels/backend.js';
import type { StepProgress } from '../kernels/compute.js';
import type { ServerEvent } from '../server/events.js';
import { describeWait } from '../server/run/wait-status.js';
import type { TransferEvent } from '../shared/assets.js';
import { throttle } from '../shared/async/throttle.js';
import { formatDuration, formatMetric, pluralize } from '../shared/format.js';
import { formatMetrics } from './format.js';
import type { Output } from './output.js';

const BAR_WIDTH = 24;
/** The status line shows the first of these that the run reports. */
const STATUS_METRICS = [
  'passAt1',
  'rewardAccuracy',
  'dice',
  'microF1',
  'accuracy',
  'accuracyMean',
  'rmse',
  'rmseMean',
  'reward',
  'trainLoss',
];
/** An estimate of the time left from less progress than this would be noise. */
const MIN_ROUNDS_TO_ESTIMATE = 0.25;

const formatBar = (fraction: number) => '█'.repeat(Math.round(BAR_WIDTH * fraction)).padEnd(BAR_WIDTH, '░');

/** A smaller transfer ends too soon to be worth showing. */
const MIN_SHOWN_BYTES = 1e7;
const announcedTransfers = new Set<string>();

/** A bar on a terminal, and otherwise one line when it starts. */
export function showTransfer(output: Output, { what, doneBytes, totalBytes }: TransferEvent): void {
  if (totalBytes < MIN_SHOWN_BYTES) return;
  const [doneMb, totalMb] = [doneBytes, totalBytes].map((bytes) => Math.round(bytes / 1e6));
  if (!announcedTransfers.has(what)) output.log(`${what} (${totalMb} MB)`);
  announcedTransfers.add(what);
  output.setStatusLine(
    doneBytes < totalBytes ? `${formatBar(doneBytes / totalBytes)}  ${doneMb} of ${totalMb} MB` : '',
  );
}

/** Where no line can be redrawn, progress within a round gets a line of its own this often. */
const STEP_LINE_INTERVAL_MS = 30_000;

export function formatSteps({ step, steps, loss, computingFeatures }: StepProgress): string {
  if (computingFeatures) return `computing features, row ${step} of ${steps}`;
  return `step ${step} of ${steps}${loss === undefined ? '' : `  loss ${formatMetric('loss', loss)}`}`;
}

/** Returns the function that shows a client's progress within a task: a bar on a terminal, and otherwise a line now and then. */
export function createStepDisplay(output: Output) {
  const print = throttle(STEP_LINE_INTERVAL_MS, (line: string) => output.print(line));
  return (label: string, progress: StepProgress): void => {
    const line = `${label}  ${formatSteps(progress)}`;
    if (output.isInteractive) output.setStatusLine(`${formatBar(progress.step / progress.steps)}  ${line}`);
    else print(line);
  };
}

/** Shows a run as it goes: a bar on a terminal, a line for each round in a log, or JSON. */
export class RoundProgress {
  #rounds = 0;
  #resumedAfter = 0;
  /** Fractional: it includes the part of the current round's replies that has arrived. */
  #roundsDone = 0;
  /** The time and progress at the first reply. The time left is estimated from there, to leave out start-up. */
  #firstReply: { ms: number; done: number } | undefined;
  #metrics: Metrics = {};
  /** Names the best round so far, if the job stops early. */
  #best = '';
  /** The latest word from a client that is at work on the current round. */
  #latestSteps: string | undefined;
  readonly #printSteps = throttle(STEP_LINE_INTERVAL_MS, (line: string) => this.output.print(line));

  constructor(
    private readonly output: Output,
    private readonly label = '',
  ) {}

  begin(rounds: number, resumedAfter: number): void {
    this.#rounds = rounds;
    this.#resumedAfter = resumedAfter;
    this.#roundsDone = resumedAfter;
    if (resumedAfter >= rounds)
      this.output.print(`${this.label}All ${pluralize(rounds, 'round')} were already done. Raise rounds to go on.`);
    else if (resumedAfter > 0) this.output.print(`${this.label}Resuming after round ${resumedAfter}.`);
    this.#draw();
  }

  show(event: ServerEvent): void {
    const { output } = this;
    switch (event.event) {
      case 'transfer':
        showTransfer(output, event);
        return;
      case 'pretraining':
        output.log(`Pretraining ${event.model}. It is kept for later runs.`);
        return;
      case 'warning':
        output.log(`Round ${event.round}: ${event.message}`);
        break;
      case 'waiting':
        output.log(describeWait(event));
        break;
      case 'refused':
        output.log(`Round ${event.round}: refused the "${event.task}" reply of ${event.client}: ${event.reason}`);
        break;
      case 'declined':
        output.log(`${event.client ?? 'A client'} declined the job: ${event.reason}.`);
        break;
      case 'progress':
        this.#latestSteps = `${event.client}: ${formatSteps(event)}`;
        output.record(event);
        if (!output.isInteractive)
          this.#printSteps(`${this.label}round ${formatRoundOutOf(event.round, this.#rounds)}  ${this.#latestSteps}`);
        break;
      case 'answered':
        this.#latestSteps = undefined;
        // The extra 1 keeps the bar short of the round's end until the round is committed.
        this.#roundsDone = Math.max(this.#roundsDone, event.round - 1 + event.answered / (event.asked + 1));
        this.#firstReply ??= { ms: performance.now(), done: this.#roundsDone };
        break;
      case 'round': {
        const { round, clients, metrics, best, seconds } = event;
        this.#roundsDone = round;
        this.#latestSteps = undefined;
        this.#metrics = { ...this.#metrics, ...metrics };
        this.#best = best ? `best: round ${best.round}, ${best.metric} ${formatMetric(best.metric, best.value)}  ` : '';
        output.record({ event: 'round', round, clients, metrics, best, seconds });
        if (!output.isInteractive)
          output.print(
            `${this.label}round ${formatRoundOutOf(round, this.#rounds)}  ${pluralize(clients, 'client')}  ${formatMetrics(metrics)}  ${this.#best}${formatDuration(seconds)}`,
          );
        break;
      }
    }
    this.#draw();
  }

  end(): void {
    this.#rounds = 0;
    this.output.setStatusLine('');
  }

  #draw(): void {
    if (this.#rounds <= this.#resumedAfter) return;
    const hasEnd = !isEndless(this.#rounds);
    const round = formatRoundOutOf(Math.min(Math.floor(this.#roundsDone) + 1, this.#rounds), this.#rounds);
    const bar = hasEnd ? `${formatBar(this.#roundsDone / this.#rounds)}  ` : '';
    const parts = [`${this.label}${bar}round ${round}`];
    if (hasEnd && this.#firstReply && this.#roundsDone - this.#firstReply.done >= MIN_ROUNDS_TO_ESTIMATE) {
      const secondsPerRound =
        (performance.now() - this.#firstReply.ms) / 1000 / (this.#roundsDone - this.#firstReply.done);
      parts.push(`${formatDuration(secondsPerRound * (this.#rounds - this.#roundsDone))} left`);
    }
    if (this.#latestSteps) parts.push(this.#latestSteps);
    const headline = STATUS_METRICS.find((name) => name in this.#metrics);
    if (headline) parts.push(`${headline} ${formatMetric(headline, this.#metrics[headline])}`);
    this.output.setStatusLine([...parts, this.#best].join('  ').trimEnd());
  }
}

export function showBackend(output: Output, { name, device, advice }: BackendInfo, suffix = ''): void {
  output.print(`Back end: ${name} (${device})${suffix}`);
  if (advice) output.log(advice);
}

interface RunOutcome {
  readonly rounds: number;
  readonly endedEarly?: string;
  readonly best?: BestRound;
  readonly metrics: Metrics;
  readonly backend: string;
  readonly modelSha256: string;
}

/** The last line of JSON output. */
export function recordDone(
  output: Output,
  { rounds, endedEarly, best, metrics, backend, modelSha256 }: RunOutcome,
): void {
  output.record({
    event: 'done',
    rounds,
    endedEarly,
    best,
    metrics,
    backend,
    modelSha256,
    seconds: Math.round(performance.now()) / 1000,
  });
}
