import type { Domain } from '../../federation/contract.js';
import type { RunWarnings } from '../../federation/final-report.js';
import type { PrivacySpent } from '../../federation/privacy/accountant.js';
import type { Refusal, RoundTimeline, RunTotals } from '../../federation/report.js';
import type { BackendName } from '../../kernels/backend.js';
import type { EngineSettings } from '../../kernels/engine-settings.js';
import { CoveyError } from '../../shared/errors.js';
import type { RoundSummary } from '../events.js';

// What a server stores, and the interfaces that SQLite, PostgreSQL, S3 and memory implement. Every property name of a
// record is part of the stored format.

export interface RunRecord {
  readonly id: string;
  /** The job, with defaults filled in and paths left out. */
  readonly job: unknown;
  readonly methodVersion: number;
  /** The digest of each file that the job names, by its key. */
  readonly inputs: Readonly<Record<string, string>>;
  readonly backend: BackendName;
  /** The server's, which a simulation's workers share. Release 0.1.0 stored none. */
  readonly engine?: EngineSettings;
  /** The day that its chat templates take for today, if any asks. */
  readonly date?: string;
  /** Why the run last stopped, if that was a failure. */
  readonly failure?: string;
  /** Whether that failure was a cancellation. */
  readonly isCancelled?: boolean;
  /** What no checkpoint has of the round that the failure ended. `warnings` includes those of earlier rounds. */
  readonly failedRound?: { readonly warnings: RunWarnings; readonly refusals?: readonly Refusal[] };
  /** Why it finished before its last round, if it did. */
  readonly endedEarly?: string;
  /** A random id for each of the latest starts of a server on this run, by which a site can tell a restore from a crash. */
  readonly startIds?: readonly string[];
  /** The sites' data did not suit the job. Nothing was trained, so the next start begins a new run. */
  readonly isDiscarded?: boolean;
}

/** What a client has said about its data. */
export interface DeclaredData {
  readonly rows?: number;
  /** The client's own name for this version of its data. */
  readonly id?: string;
  readonly descriptionDigest?: string;
  /** Of the key that the client had enrolled. */
  readonly keyDigest?: string;
}

/** A client that has been present when some round opened. */
export interface RunMember {
  readonly id: string;
  /** Who owns the client's name: see `Caller.owner`. */
  readonly keyDigest: string;
  /** The last committed assignment in which the client kept private state; empty if there was none. */
  readonly stateId: string;
  /** Its `stateId` after the round that early stopping keeps, if it had one by then. */
  readonly keptStateId?: string;
  /** Its data when it last contributed. */
  readonly data?: DeclaredData;
  /** How many rounds have accepted its reply to their first task. Release 0.1.0 stored none. */
  readonly contributions?: number;
  /** In a run with no last round, about when it was first found to be away. */
  readonly absentSinceRound?: number;
}

/** The private state that a member ends a run with. One that had none in the kept round ends with its latest. */
export const getFinalStateId = (member: RunMember | undefined) => member?.keptStateId ?? member?.stateId ?? '';

/** A member as the databases store it. `details` is JSON, with the fields that have no column. */
export type MemberRow = Pick<RunMember, 'id' | 'keyDigest' | 'stateId'> & { readonly details: string };

export const toMemberRow = ({ id, keyDigest, stateId, ...details }: RunMember): MemberRow => ({
  id,
  keyDigest,
  stateId,
  details: JSON.stringify(details),
});

export const fromMemberRow = ({ details, ...columns }: MemberRow): RunMember => ({
  ...columns,
  ...JSON.parse(details),
});

/** The last committed round. */
export interface RoundCheckpoint extends RoundSummary {
  readonly schema: Domain['schema'];
  /** Names the blob that holds the method's state. */
  readonly stateDigest: string;
  /** All that the run needs to end with its `best` round. */
  readonly kept?: {
    readonly summary: RoundSummary;
    readonly stateDigest: string;
    /** How many evaluations since then have not improved on it. */
    readonly evaluationsSince: number;
  };
  /** The privacy spent so far, under differential privacy. */
  readonly account?: PrivacySpent;
  readonly timeline?: RoundTimeline;
  /** Over all rounds so far. */
  readonly totals?: RunTotals;
  /** When the round opened, as Unix time. */
  readonly openedAtMs?: number;
  /** Of all rounds so far. */
  readonly warnings?: RunWarnings;
}

/** The round that a run's model and metrics are those of: its best so far under early stopping, and otherwise its last. */
export const getKeptRound = (last: RoundCheckpoint): { summary: RoundSummary; stateDigest: string } =>
  last.kept ?? { summary: last, stateDigest: last.stateDigest };

export const toRoundSummary = ({
  schema: _schema,
  stateDigest: _stateDigest,
  kept: _kept,
  account: _account,
  timeline: _timeline,
  totals: _totals,
  openedAtMs: _openedAtMs,
  warnings: _warnings,
  ...summary
}: RoundCheckpoint): RoundSummary => summary;

/** The round in progress. It is stored only once it has a sum that must not be done over. */
export interface OpenRound extends Pick<RoundCheckpoint, 'round' | 'account'> {
  /** Missing while the only sum is that of the sites' statistics. */
  readonly schema?: RoundCheckpoint['schema'];
  readonly cohort: readonly string[];
  /** By turn, the digest of the blob that holds the sum. */
  readonly entries: Readonly<Record<number, string>>;
  /** How many of the sums the account includes. */
  readonly charges: number;
  /** The clients of earlier attempts at this round that got as far as a secure sum. */
  readonly summedEarlier?: readonly string[];
}

/** The records of one run. Each write is one transaction. */
export interface RunStore {
  run(): Promise<RunRecord | undefined>;
  saveRun(run: RunRecord): Promise<void>;
  checkpoint(): Promise<RoundCheckpoint | undefined>;
  members(): Promise<RunMember[]>;
  /** The rounds after this one, or all. */
  history(after?: number): Promise<RoundSummary[]>;
  openRound(): Promise<OpenRound | undefined>;
  /** `members` are those that are new or have changed. */
  saveOpenRound(open: OpenRound, members: readonly RunMember[]): Promise<void>;
  /** Stores the checkpoint, adds it to the history and clears the open round. */
  commit(checkpoint: RoundCheckpoint, members: readonly RunMember[]): Promise<void>;
  /** Deletes these rounds of the history, and these members. */
  prune(obsolete: { rounds: readonly number[]; members: readonly string[] }): Promise<void>;
  /** Deletes the open round and every member, of a run that has committed nothing. */
  discard(): Promise<void>;
  close(): Promise<void>;
}

/** Durable bytes, named by their SHA-256. */
export interface BlobStore {
  put(bytes: Uint8Array): Promise<string>;
  get(digest: string): Promise<Uint8Array>;
  /** Deletes every other blob. */
  keepOnly(digests: readonly string[]): Promise<void>;
}

/** Where a run keeps what it needs to resume. */
export interface RunStorage {
  readonly store: RunStore;
  readonly blobs: BlobStore;
}

export interface InvitationRecord {
  readonly id: string;
  readonly tokenDigest: string;
  /** What a site that uses it signs: see `signInAudience`. */
  readonly audience: string;
  readonly name?: string;
  readonly group?: string;
  /** Its holder may speak for clients of its own. */
  readonly relay?: boolean;
  readonly usesLeft: number;
  /** Unix time. */
  readonly expiresMs: number;
  readonly revoked: boolean;
}

export interface SiteRecord extends Pick<InvitationRecord, 'audience' | 'group' | 'relay' | 'revoked'> {
  readonly name: string;
  readonly publicKey: string;
  readonly invitationId: string;
}

export interface JobRecord {
  readonly name: string;
  /** As it was submitted, with its paths. */
  readonly job: unknown;
  /** The same without the revised defaults, if it got any unasked. */
  readonly withFirstDefaults?: unknown;
  /** Its place in the queue. */
  readonly order: number;
  /** The first that is `queued` is the one that runs. */
  readonly state: 'queued' | 'finished' | 'failed' | 'cancelled';
  /** Its last committed round when it ended. */
  readonly last?: Pick<RoundSummary, 'round' | 'metrics'>;
  readonly note?: string;
  /** Set once it has ended, if it has a committed round. */
  readonly runId?: string;
}

/** The records of a server, which outlive any run. Each write is one transaction. */
export interface ServerStore {
  invitations(): Promise<InvitationRecord[]>;
  /** In the order in which they were last saved. */
  sites(): Promise<SiteRecord[]>;
  saveAccess(invitations: readonly InvitationRecord[], sites: readonly SiteRecord[]): Promise<void>;
  jobs(): Promise<JobRecord[]>;
  saveJob(job: JobRecord): Promise<void>;
  close(): Promise<void>;
}

/** The storage that several servers share, for as long as this one is the active one. */
export interface LeaderTerm {
  /** Names the database in messages. */
  readonly place: string;
  /** Aborts when the term is over. Nothing can be stored after that. */
  readonly signal: AbortSignal;
  readonly server: ServerStore;
  /** A server with one job calls its run ''. */
  run(name: string): RunStorage;
  /** Gives a secret that all the servers share. The first to ask calls `generate`. */
  secret(name: string, generate: () => Promise<string>): Promise<string>;
}

/** Shared storage is out of reach, or another server has it. That ends a term, and never a run. */
export class SharedStorageUnavailableError extends CoveyError {
  constructor(message: string) {
    super('failed', message);
  }
}
