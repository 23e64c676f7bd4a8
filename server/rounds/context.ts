import type { TextExamples } from '../../datasets/texts.js';
import type { Domain } from '../../methods/contract.js';
import type { Instance } from '../../methods/instance.js';
import type { ServerEvent } from '../events.js';
import type { Roster } from '../roster.js';
import type { Inbox } from './inbox.js';
import type { Spool } from './spool.js';

/** What all the rounds of a run have in common. */
export interface RoundContext {
  readonly instance: Instance;
  readonly roster: Roster;
  readonly inbox: Inbox;
  readonly spool: Spool;
  readonly quorum: number;
  readonly deadlineMs?: number;
  /** Covers what every reply depends on: the run, its job and its schema. */
  readonly setupDigest: string;
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
  readonly signal: AbortSignal;
  emit(event: ServerEvent): void;
}
