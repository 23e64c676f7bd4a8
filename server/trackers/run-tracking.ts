import { hasSecretCohorts, type Job, omitPaths } from '../../federation/job.js';
import type { RoundSummary } from '../../federation/report.js';
import { inputError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { pickBy } from '../../shared/objects.js';
import type { Clock } from '../clock.js';
import { TrackerFeed } from './feed.js';
import { createMlflowTracker, type MlflowOptions } from './mlflow.js';
import { createTensorBoardTracker } from './tensorboard.js';
import type { RunOutcome, TrackedRound, Tracker } from './tracker.js';

export interface TrackerOptions {
  /** A folder for TensorBoard's event files, in which each run gets a folder of its own. */
  readonly tensorboard?: string;
  readonly mlflow?: MlflowOptions;
  /** By default, the name of the run's folder. */
  readonly runName?: string;
  /** For MLflow. */
  readonly tags?: Readonly<Record<string, string>>;
}

/** Throws if a setting is wrong. It does not try the trackers, since one that is down must not keep a run from starting. */
export function createTrackers({ tensorboard, mlflow }: TrackerOptions = {}): Tracker[] {
  if (tensorboard === '') throw inputError('--tensorboard: give a folder.');
  return [
    ...(tensorboard ? [createTensorBoardTracker(tensorboard)] : []),
    ...(mlflow ? [createMlflowTracker(mlflow)] : []),
  ];
}

/** The part of a `Run` that tracking needs. */
interface TrackingContext {
  readonly name: string;
  readonly job: Job;
  readonly record: { readonly id: string };
  readonly clock: Clock;
  warn(message: string): void;
}

/** Feeds a run's committed rounds to each of its trackers. */
export class RunTracking {
  readonly #trackers: readonly Tracker[];
  readonly #startMs = Date.now();
  #feeds: readonly TrackerFeed[] = [];
  #hidesCohorts = false;

  constructor(private readonly options: TrackerOptions) {
    this.#trackers = createTrackers(options);
  }

  /** `history` has the rounds that the run already holds. */
  start(run: TrackingContext, history: readonly RoundSummary[]): void {
    this.#hidesCohorts = hasSecretCohorts(run.job);
    // A stored round has a duration but no time, so the rounds are laid end to end up to now.
    let timeMs = this.#startMs - 1000 * total(history.map(({ seconds }) => seconds));
    const { runName = run.name, tags = {} } = this.options;
    const feedOptions = {
      clock: run.clock,
      history: history.map((summary) => {
        timeMs += 1000 * summary.seconds;
        return this.#toTrackedRound(summary, timeMs);
      }),
      describeRun: () => ({ id: run.record.id, name: runName, job: omitPaths(run.job), tags }),
      warn: (message: string) => run.warn(message),
    };
    this.#feeds = this.#trackers.map((tracker) => new TrackerFeed(tracker, feedOptions));
  }

  add(summary: RoundSummary): void {
    for (const feed of this.#feeds) feed.add(this.#toTrackedRound(summary, Date.now()));
  }

  /** Returns at once. The process stays alive until each tracker has the last round, or fails to take it. */
  end(outcome: RunOutcome): void {
    for (const feed of this.#feeds) feed.end(outcome);
  }

  /** A round's count of clients, its bytes and its time would each give away the size of a secret cohort. */
  #toTrackedRound(summary: RoundSummary, timeMs: number): TrackedRound {
    const { round, clients, seconds, bytesDown, bytesUp } = summary;
    // Storage keeps NaN as null.
    const metrics = pickBy(summary.metrics, (value) => value !== null);
    if (this.#hidesCohorts) return { round, timeMs: this.#startMs, scalars: metrics };
    const costs = {
      'round/clients': clients,
      'round/seconds': seconds,
      'round/bytesDown': bytesDown,
      'round/bytesUp': bytesUp,
    };
    return { round, timeMs, scalars: { ...metrics, ...costs } };
  }
}
