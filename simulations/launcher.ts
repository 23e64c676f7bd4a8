// What a simulation gives to a launcher, which starts its worker processes: on this machine, or on Slurm.
import type { ServerEndpoint } from '../federation/invitation.js';
import type { Job } from '../federation/job.js';
import type { BackendName } from '../kernels/backend.js';
import type { EngineSettings } from '../kernels/engine-settings.js';

/** The settings that all workers share. */
export interface WorkerConfig {
  readonly endpoint: ServerEndpoint;
  /** The bearer token that admits the workers' clients to the server. */
  readonly key: string;
  readonly job: Job;
  /** Whether one client holds all the data, as for the `central` baseline. */
  readonly pooled: boolean;
  /** The digest of the data as the server read it. */
  readonly dataDigest?: string;
  readonly stateFolder: string;
  readonly backend: BackendName;
  /** The run's, so that a client's bits do not depend on its worker. */
  readonly engine: EngineSettings;
  /** How many of a worker's clients compute together. */
  readonly clientsAtOnce: number;
  readonly plugins: readonly string[];
}

/** A launcher takes these, starts the workers, and returns the function that stops them. */
export interface LaunchOptions {
  readonly config: WorkerConfig;
  /** For each worker, the ids of the clients that it hosts. */
  readonly shards: readonly (readonly string[])[];
  /** Each client's number of rows. */
  readonly sizes: ReadonlyMap<string, number>;
  readonly out: string;
  readonly signal?: AbortSignal;
  /** Whether the client is connected to the server. */
  isPresent(client: string): boolean;
  fail(error: Error): void;
  warn(message: string): void;
}
