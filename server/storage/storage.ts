import type { BackendName } from '../../kernels/backend.js';
import type { Domain } from '../../methods/contract.js';
import type { RoundSummary } from '../events.js';

export interface RunRecord {
  readonly id: string;
  /** With defaults filled in and paths left out. */
  readonly job: unknown;
  readonly methodVersion: number;
  /** The digest of each file that the job names, by its key. */
  readonly inputs: Readonly<Record<string, string>>;
  readonly backend: BackendName;
  /** Why the run last stopped, if that was a failure. */
  readonly failure?: string;
}

export interface Member {
  readonly id: string;
  readonly keyDigest: string;
  /** The last committed assignment in which the client kept private state; empty if there was none. */
  readonly stateId: string;
}

/** The last committed round. */
export interface Checkpoint extends RoundSummary {
  readonly schema: Domain['schema'];
  /** Of the blob that holds the method's state. */
  readonly stateDigest: string;
}

/** The records of one run. Each write is one transaction. */
export interface RunStore {
  run(): Promise<RunRecord | undefined>;
  saveRun(run: RunRecord): Promise<void>;
  checkpoint(): Promise<Checkpoint | undefined>;
  members(): Promise<Member[]>;
  history(): Promise<RoundSummary[]>;
  /** `members` are those that are new or have changed. */
  commit(checkpoint: Checkpoint, members: readonly Member[]): Promise<void>;
  close(): Promise<void>;
}

/** Durable bytes, named by their SHA-256. */
export interface BlobStore {
  put(bytes: Uint8Array): Promise<string>;
  get(digest: string): Promise<Uint8Array>;
  /** Deletes all others. */
  keepOnly(digests: readonly string[]): Promise<void>;
}
