// What report.html holds of a run that has ended.

import type { DataSummary } from '../datasets/pooled-column-summary.js';
import type { ModelTable } from '../models/classifiers/predictor.js';
import type { Metrics } from './contract.js';
import type { RunReport } from './report.js';

export const REPORT_FORMAT = 1;

export interface RunWarning {
  /** The round in which it was first given. */
  readonly round: number;
  readonly message: string;
}

export interface RunWarnings {
  /** Each message once, oldest first. Of very many, only the first and the latest. */
  readonly listed: readonly RunWarning[];
  readonly droppedCount: number;
}

/** A field is missing if the run did not record it, or if the job's privacy withholds it. */
export interface SiteResult {
  readonly name: string;
  readonly isRevoked?: boolean;
  readonly trainingRows?: number;
  /** How many rounds accepted its update. */
  readonly contributions?: number;
  /** Its latest scores, up to the round that the run kept. */
  readonly scores?: { readonly round: number; readonly metrics: Metrics };
  /** Its scores are left out, since they would give away single rows. */
  readonly hasFewTestRows?: boolean;
}

/** The job's keys, written as for `--set`, with their values as text. */
export type Settings = Readonly<Record<string, string>>;

export interface PrivacySummary {
  readonly secureAggregation: boolean;
  readonly dp?: {
    /** What the guarantee protects. */
    readonly unit: 'site' | 'record' | 'entity';
    /** A failed round may have spent more than the last committed one. */
    readonly epsilon?: number;
    readonly budget?: number;
    readonly delta: number;
    readonly hasSecretCohorts: boolean;
  };
  /** A site with fewer test rows has no scores in the report. */
  readonly minCount: number;
}

/** What the report of one run takes from that of another, to compare the two. */
export interface Baseline
  extends Pick<
    FinalReport,
    'name' | 'method' | 'state' | 'round' | 'history' | 'kept' | 'settings' | 'sites' | 'hasMethodsModel'
  > {
  /** Why its test rows may not be those of the run, if they may not. */
  readonly mismatch?: string;
  /** Whether a site that is in both runs has the same test rows in both. */
  readonly areSitesComparable: boolean;
}

type SharedWithDashboard = 'runId' | 'name' | 'method' | 'state' | 'note' | 'round' | 'rounds';
type RoundRecords = 'history' | 'kept' | 'tables' | 'totals' | 'refusals' | 'timeline';

export interface FinalReport extends Pick<RunReport, SharedWithDashboard | RoundRecords> {
  readonly format: typeof REPORT_FORMAT;
  /** As an ISO date and time. */
  readonly writtenAt: string;
  readonly isSimulation: boolean;
  readonly backend: string;
  readonly preferredMetrics: readonly string[];
  readonly settings: Settings;
  /** Whether every model was scored on one test set, and not on rows that each site holds out. */
  readonly hasSharedTestSet: boolean;
  /** Whether the job's `model` is not trained, since the method defines its own, as for trees, or trains none. */
  readonly hasMethodsModel: boolean;
  /** Whether the sites trained with code of their own. */
  readonly isRunBySites: boolean;
  /** Whether one client held all the data. */
  readonly isPooled: boolean;
  /** Of very many, only some. */
  readonly sites: readonly SiteResult[];
  readonly siteCount: number;
  /** How many of the sites had an update accepted. */
  readonly contributorCount?: number;
  readonly data?: DataSummary;
  readonly modelTables: readonly ModelTable[];
  readonly warnings: RunWarnings;
  readonly privacy: PrivacySummary;
  readonly baseline?: Baseline;
}
