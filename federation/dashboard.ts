// What the server sends to its dashboard.

import type { RunWarnings, Settings } from './final-report.js';
import type { RunReport } from './report.js';

/** A task whose replies the open round is collecting. */
export interface TaskWait {
  readonly name: string;
  readonly asked: number;
  readonly accepted: number;
  /** How many accepted replies it cannot do without. */
  readonly quorum: number;
  /** Until its deadline, if it has one. It is 0 once that has passed. */
  readonly secondsLeft?: number;
}

export interface MissingSite {
  readonly name: string;
  readonly state: 'working' | 'straggler' | 'away' | 'revoked' | 'not connected' | 'invited';
}

/** Why a round cannot open or close yet. */
export interface WaitView {
  readonly round: number;
  /** How many more sites or replies it needs. */
  readonly needed: number;
  /** Of very many, only the first. */
  readonly missing: readonly MissingSite[];
  readonly missingCount: number;
  /** Sentences that say what happens next, and when. */
  readonly next: string;
  /** Missing while the round has yet to open. */
  readonly task?: TaskWait;
}

export interface JobView extends RunReport {
  readonly settings: Settings;
  readonly preferredMetrics: readonly string[];
  readonly warnings: RunWarnings;
  readonly wait?: WaitView;
}

export interface JobSummary {
  readonly name: string;
  /** Queued, starting, running, finished, failed, cancelled or interrupted. */
  readonly state: string;
  readonly method: string;
  readonly round: number;
  readonly rounds: number;
  readonly note: string;
  readonly headline?: { readonly name: string; readonly value: number };
}

/** A site that the server has enrolled, or has invited by name. */
export interface ServerSite {
  readonly name: string;
  readonly group?: string;
  readonly state: 'connected' | 'waiting for a job' | 'not connected' | 'invited' | 'revoked';
}

export interface DashboardOverview {
  /** Of the job that was asked for. By default that is the one that runs, or else the next, or else the last. */
  readonly report?: JobView;
  readonly compared?: JobView;
  /** In the order of their submission. */
  readonly jobs: readonly JobSummary[];
  readonly hasQueue: boolean;
  /** Of very many, only the first. */
  readonly sites: readonly ServerSite[];
  readonly siteCount: number;
  /** How many clients with no invitation, and so with no name yet, are waiting for a job. */
  readonly unnamedWaitingCount: number;
  /** Set in the last overview of a server that shuts down. */
  readonly isLast?: boolean;
}

export const hasEnded = ({ state }: { readonly state: string }) => !['queued', 'starting', 'running'].includes(state);
