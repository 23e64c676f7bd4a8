import type { TextExamples } from '../../datasets/text-records.js';
import type { Domain } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { ServerEvent } from '../events.js';
import type { Roster } from '../run/roster.js';
import type { ReplyReceiver } from './reply-receiver.js';
import type { Spool } from './spool.js';

/** What it takes to ask clients anything. */
export interface DispatchContext {
  readonly job: Job;
  readonly roster: Roster;
  readonly receiver: ReplyReceiver;
  readonly spool: Spool;
  readonly deadlineMs?: number;
  /** Covers what every reply depends on: the run, its job and its schema. */
  readonly setupDigest: string;
  readonly signal: AbortSignal;
  emit(event: ServerEvent): void;
}

/** What all the rounds of a run have in common. */
export interface RoundContext extends DispatchContext {
  readonly instance: MethodInstance;
  readonly quorum: number;
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
}
