import type { Job } from '../../federation/job.js';

/** A run, as trackers know it. */
export interface TrackedRun {
  /** It stays the same when the run is resumed, on any server. */
  readonly id: string;
  readonly name: string;
  /** With no paths. */
  readonly job: Job;
  readonly tags: Readonly<Record<string, string>>;
}

export interface TrackedRound {
  readonly round: number;
  /** Since 1970. */
  readonly timeMs: number;
  readonly scalars: Readonly<Record<string, number>>;
}

export type RunOutcome = 'finished' | 'failed' | 'stopped';

/** A tracker's record of one run. After any error it is opened anew. */
export interface TrackerSession {
  /** The last round that the tracker had when the session opened, or 0. */
  readonly lastRound: number;
  write(rounds: readonly TrackedRound[], signal: AbortSignal): Promise<void>;
  end?(outcome: RunOutcome, signal: AbortSignal): Promise<void>;
}

/** An experiment tracker. Its errors are shown and logged, so they must hold no credentials. */
export interface Tracker {
  /** For messages, as in "MLflow at URL". */
  readonly description: string;
  /** Finds the run's record, or else starts one. */
  open(run: TrackedRun, signal: AbortSignal): Promise<TrackerSession>;
}
