import type { BackendInfo } from '../kernels/backend.js';
import type { Metrics } from '../methods/contract.js';
import type { ServerEvent } from '../server/events.js';
import type { Transfer } from '../shared/assets.js';
import { counted, duration, metric } from '../shared/words.js';
import { metricsLine, someNames } from './format.js';
import type { Output } from './output.js';

const BAR_WIDTH = 24;

const bar = (share: number) => '█'.repeat(Math.round(BAR_WIDTH * share)).padEnd(BAR_WIDTH, '░');

/** A smaller transfer is over before anyone could read about it. */
const SHOWN_BYTES = 1e7;
const announced = new Set<string>();

/** A bar on a terminal, and otherwise one line when it starts. */
export function showTransfer(output: Output, { what, doneBytes, totalBytes }: Transfer): void {
  if (totalBytes < SHOWN_BYTES) return;
  const [done, all] = [doneBytes, totalBytes].map((bytes) => Math.round(bytes / 1e6));
  if (!announced.has(what)) output.note(`${what} (${all} MB)`);
  announced.add(what);
  output.status(doneBytes < totalBytes ? `${bar(doneBytes / totalBytes)}  ${done} of ${all} MB` : '');
}

/** Shows a run as it goes: a bar on a terminal, a line for each round in a log, or JSON. */
export class Progress {
  #rounds = 0;
  #resumedAfter = 0;
  /** In rounds, with the open one's share. */
  #done = 0;
  /** When, and how far along, the first reply came. The pace is measured from there, to leave out start-up and waiting. */
  #origin: { ms: number; done: number } | undefined;
  #metrics: Metrics = {};

  constructor(
    private readonly output: Output,
    private readonly label = '',
  ) {}

  begin(rounds: number, resumedAfter: number): void {
    [this.#rounds, this.#resumedAfter, this.#done] = [rounds, resumedAfter, resumedAfter];
    if (resumedAfter >= rounds)
      this.output.say(`${this.label}All ${counted(rounds, 'round')} were already done. Raise rounds to go on.`);
    else if (resumedAfter > 0) this.output.say(`${this.label}Resuming after round ${resumedAfter}.`);
    this.#draw();
  }

  show(event: ServerEvent): void {
    const { output } = this;
    switch (event.event) {
      case 'transfer':
        showTransfer(output, event);
        return;
      case 'pretraining':
        output.note(`Pretraining ${event.model}. It is kept for later runs.`);
        return;
      case 'warning':
        output.note(`Round ${event.round}: ${event.message}`);
        break;
      case 'waiting': {
        const names = event.missing.length ? ` Missing: ${someNames(event.missing)}.` : '';
        output.note(`Round ${event.round} is waiting for ${counted(event.needed, 'more client')}.${names}`);
        break;
      }
      case 'refused':
        output.note(`Round ${event.round}: refused the "${event.task}" reply of ${event.client}: ${event.reason}`);
        break;
      case 'declined':
        output.note(`${event.client ?? 'A client'} declined the job: ${event.reason}.`);
        break;
      case 'answered':
        this.#done = Math.max(this.#done, event.round - 1 + event.answered / (event.asked + 1));
        this.#origin ??= { ms: performance.now(), done: this.#done };
        break;
      case 'round': {
        const { round, clients, metrics, seconds } = event;
        this.#done = round;
        this.#metrics = { ...this.#metrics, ...metrics };
        output.record({ event: 'round', round, clients, metrics, seconds });
        if (!output.live)
          output.say(
            `${this.label}round ${round}/${this.#rounds}  ${counted(clients, 'client')}  ${metricsLine(metrics)}  ${duration(seconds)}`,
          );
        break;
      }
    }
    this.#draw();
  }

  end(): void {
    this.#rounds = 0;
    this.output.status('');
  }

  #draw(): void {
    if (this.#rounds <= this.#resumedAfter) return;
    const parts = [
      this.label + bar(this.#done / this.#rounds),
      `round ${Math.min(Math.floor(this.#done) + 1, this.#rounds)}/${this.#rounds}`,
    ];
    if (this.#origin && this.#done - this.#origin.done >= 0.25) {
      const secondsPerRound = (performance.now() - this.#origin.ms) / 1000 / (this.#done - this.#origin.done);
      parts.push(`${duration(secondsPerRound * (this.#rounds - this.#done))} left`);
    }
    const headline = ['passAt1', 'accuracy', 'rmse', 'reward', 'trainLoss'].find((name) => name in this.#metrics);
    if (headline) parts.push(`${headline} ${metric(headline, this.#metrics[headline])}`);
    this.output.status(parts.join('  '));
  }
}

export function showBackend(output: Output, { name, device, advice }: BackendInfo, more = ''): void {
  output.say(`Back end: ${name} (${device})${more}`);
  if (advice) output.note(advice);
}

/** The last line of JSON output. */
export function recordDone(
  output: Output,
  { rounds, metrics, backend, modelSha256 }: { rounds: number; metrics: Metrics; backend: string; modelSha256: string },
): void {
  output.record({
    event: 'done',
    rounds,
    metrics,
    backend,
    modelSha256,
    seconds: Math.round(performance.now()) / 1000,
  });
}
