import { getErrorMessage } from '../../shared/errors.js';
import type { Clock } from '../clock.js';
import type { RunOutcome, TrackedRound, TrackedRun, Tracker, TrackerSession } from './tracker.js';

export const TIMEOUT_MS = 15_000;
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 60_000;
const MAX_ROUNDS_PER_WRITE = 50;

interface FeedOptions {
  readonly clock: Clock;
  /** The rounds that the run held when it started. The tracker gets those that it lacks. */
  readonly history: readonly TrackedRound[];
  /** A run's id may change until it has committed a round, so this is not called before. */
  describeRun(): TrackedRun;
  warn(message: string): void;
}

/** Sends a run's rounds to one tracker in the background. The run never waits for it, and sees none of its errors. */
export class TrackerFeed {
  /** Resolves after `end`, once the tracker has everything or has been given up on. */
  readonly done: Promise<void>;

  #unsent: TrackedRound[];
  /** A tracker that has later rounds than this got them before the run was restored from a backup. */
  #lastOfferedRound: number;
  #session: TrackerSession | undefined;
  #outcome: RunOutcome | undefined;
  #isFailing = false;
  #onRound = () => {};
  #onEnd = () => {};

  constructor(
    private readonly tracker: Tracker,
    private readonly options: FeedOptions,
  ) {
    this.#unsent = [...options.history];
    this.#lastOfferedRound = options.history.at(-1)?.round ?? 0;
    this.done = this.#sendUntilEnd();
  }

  add(round: TrackedRound): void {
    this.#unsent.push(round);
    this.#onRound();
  }

  end(outcome: RunOutcome): void {
    this.#outcome = outcome;
    this.#onEnd();
  }

  async #sendUntilEnd(): Promise<void> {
    const { description } = this.tracker;
    let retryMs = FIRST_RETRY_MS;
    for (;;) {
      if (this.#unsent.length === 0 && !this.#outcome) await this.#waitForRound();
      const outcome = this.#outcome;
      try {
        await this.#send(outcome);
        if (this.#isFailing) this.options.warn(`${description} works again, and has every round.`);
        this.#isFailing = false;
        retryMs = FIRST_RETRY_MS;
        if (outcome) return;
      } catch (error) {
        this.#session = undefined;
        if (this.#outcome)
          return this.options.warn(
            `Gave up on ${description}: ${getErrorMessage(error)}. Every round is in metrics.jsonl. Unless the job was submitted to a queue, repeating the command sends the rest.`,
          );
        this.#reportFailure(error);
        await this.#waitToRetry(retryMs);
        retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
      }
    }
  }

  async #send(outcome: RunOutcome | undefined): Promise<void> {
    if (this.#unsent.length === 0 && this.#lastOfferedRound === 0) return;
    const session = this.#session ?? (await this.#open());
    while (this.#unsent.length > 0) {
      const rounds = this.#unsent.slice(0, MAX_ROUNDS_PER_WRITE);
      this.#lastOfferedRound = Math.max(this.#lastOfferedRound, rounds[rounds.length - 1].round);
      await this.#withTimeout((signal) => session.write(rounds, signal));
      this.#unsent.splice(0, rounds.length);
    }
    if (outcome) await this.#withTimeout(async (signal) => session.end?.(outcome, signal));
  }

  async #open(): Promise<TrackerSession> {
    const session = await this.#withTimeout((signal) => this.tracker.open(this.options.describeRun(), signal));
    const lastReceivedRound = Math.min(session.lastRound, this.#lastOfferedRound);
    this.#unsent = this.#unsent.filter(({ round }) => round > lastReceivedRound);
    this.#session = session;
    return session;
  }

  /** A write to a disk that hangs cannot be aborted. It is waited for, since each retry would tie up one more thread. */
  async #withTimeout<T>(call: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const timeout = new AbortController();
    const cancelTimer = this.options.clock.setTimer(TIMEOUT_MS, () => {
      timeout.abort(new Error(`it did not answer within ${TIMEOUT_MS / 1000} s`));
      this.#reportFailure(timeout.signal.reason);
    });
    return call(timeout.signal).finally(cancelTimer);
  }

  #reportFailure(error: unknown): void {
    if (this.#isFailing) return;
    this.#isFailing = true;
    this.options.warn(
      `${this.tracker.description} is not getting this run's metrics: ${getErrorMessage(error)}. The run does not wait for it.`,
    );
  }

  #waitForRound(): Promise<void> {
    return new Promise((resolve) => {
      this.#onRound = resolve;
      this.#onEnd = resolve;
    });
  }

  /** The end of the run cuts the wait short, for one last try. */
  #waitToRetry(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      const cancelTimer = this.options.clock.setTimer(delayMs, resolve);
      this.#onEnd = () => {
        cancelTimer();
        resolve();
      };
    });
  }
}
