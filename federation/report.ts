// What the server reports of a run: in its own records, on the dashboard, and in report.html.

import type { RoundTables } from './contract.js';

type Metrics = Readonly<Record<string, number>>;

export interface Refusal {
  readonly client: string;
  readonly task: string;
  readonly reason: string;
}

/** The round that early stopping keeps, and the validation score that it was chosen by. */
export interface BestRound {
  readonly round: number;
  readonly metric: string;
  readonly value: number;
}

export interface RoundSummary {
  readonly round: number;
  /** How many replies to the round's first task were accepted. */
  readonly clients: number;
  readonly metrics: Metrics;
  /** For the clients that the method reported on. */
  readonly clientMetrics: Readonly<Record<string, Metrics>>;
  /** If the round scored a shared classifier. */
  readonly tables?: RoundTables;
  /** Of the rounds up to this one, if the job stops early. */
  readonly best?: BestRound;
  readonly seconds: number;
  /** The size of the round's requests, and of its accepted replies. */
  readonly bytesDown: number;
  readonly bytesUp: number;
  /** The first few refused replies, if there were any. */
  readonly refusals?: readonly Refusal[];
}

/** Sums over rounds. */
export type RunTotals = Pick<RoundSummary, 'clients' | 'seconds' | 'bytesDown' | 'bytesUp'>;

/** A round as a report shows it. A report leaves out whatever would give away the size of a secret cohort. */
export type ReportedRound = Pick<RoundSummary, 'round' | 'metrics' | 'clientMetrics'> & Partial<RoundSummary>;

/** One assignment, in seconds from the opening of its round. */
export interface AssignmentSpan {
  readonly task: string;
  readonly start: number;
  readonly end: number;
  readonly outcome: 'open' | 'accepted' | 'refused' | 'missed';
}

export interface RoundTimeline {
  readonly round: number;
  readonly seconds: number;
  /** One for each client. A large cohort has lanes only for its slowest. */
  readonly lanes: readonly {
    readonly client: string;
    readonly straggler: boolean;
    readonly spans: readonly AssignmentSpan[];
  }[];
  readonly cohort: number;
}

export interface ClientStatus {
  readonly name: string;
  /** Once the run has ended, a client took part if some round accepted its update, and otherwise only joined. */
  readonly state: 'working' | 'ready' | 'away' | 'revoked' | 'took part' | 'joined';
  /** The fraction of its task that it says it has done. */
  readonly progress?: number;
  /** The latest value of each, or its value in the kept round. */
  readonly metrics: Metrics;
}

export interface RunReport {
  readonly runId: string;
  readonly name: string;
  readonly method: string;
  /** The last committed round. */
  readonly round: number;
  readonly rounds: number;
  readonly state: string;
  /** Why it failed or ended early, or whom it is waiting for. */
  readonly note?: string;
  readonly secureAggregation: boolean;
  readonly dp?: { readonly delta: number; readonly epsilon?: number };
  /** Of a long run, only some rounds: see `thinHistory`. */
  readonly history: readonly ReportedRound[];
  /** The round whose model the run has ended with, if early stopping chose one. */
  readonly kept?: Pick<RoundSummary, 'round' | 'metrics'>;
  /** Of the kept round, or else of the last round in `history` that has any. */
  readonly tables?: RoundTables;
  /** Over all rounds. */
  readonly totals?: RunTotals;
  /** The refusals of the round that is open, or that failed. */
  readonly refusals?: readonly Refusal[];
  readonly timeline?: RoundTimeline;
  /** A large population is listed only in part. */
  readonly clients: readonly ClientStatus[];
  readonly population: number;
  readonly present?: number;
}
