import type { TextExamples } from '../../datasets/text-records.js';
import type { Domain } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { Clock } from '../clock.js';
import type { ServerEvent } from '../events.js';
import type { ClientReports } from '../run/client-reports.js';
import type { ClientRoster } from '../run/client-roster.js';
import type { WaitStatus } from '../run/wait-status.js';
import type { PayloadSpool } from './payload-spool.js';
import type { ReplyReceiver } from './reply-receiver.js';

/** The parts of a run that sending a task needs. */
export interface DispatchContext {
  readonly job: Job;
  readonly roster: ClientRoster;
  readonly receiver: ReplyReceiver;
  readonly spool: PayloadSpool;
  readonly clock: Clock;
  readonly reports: ClientReports;
  readonly waitStatus: WaitStatus;
  /** A hash of what every reply depends on: the run, its job and its schema. */
  readonly setupDigest: string;
  readonly signal: AbortSignal;
  emit(event: ServerEvent): void;
}

/** What all the rounds of a run have in common. */
export interface RoundContext {
  readonly instance: MethodInstance;
  /** The server's own test data. */
  readonly test?: Domain['data'];
  /** Only a simulation has validation rows on its server. */
  readonly validation?: Domain['data'];
  /** The public prompts. */
  readonly public?: TextExamples;
}
