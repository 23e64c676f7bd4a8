import type { RoundSummary } from '../federation/report.js';
import type { StepProgress } from '../kernels/compute.js';
import type { TransferEvent } from '../shared/assets.js';
import type { RoundWait } from './run/wait-status.js';

export type { RoundSummary };

/** What a server reports as it runs, to `onEvent` and to its log. */
export type ServerEvent =
  | TransferEvent
  | { event: 'pretraining'; model: string }
  | { event: 'warning'; round: number; message: string }
  | { event: 'joined' | 'left'; clients: readonly string[]; present: number }
  /** The round cannot open or close yet. */
  | ({ event: 'waiting' } & RoundWait)
  /** A site turned the job down. An uninvited client may have no name yet. */
  | { event: 'declined'; client?: string; reason: string }
  | { event: 'answered'; round: number; task: string; answered: number; asked: number }
  /** A client is in a long task. It comes at most once in a heartbeat interval for each client. */
  | ({ event: 'progress'; round: number; task: string; client: string } & StepProgress)
  | { event: 'refused'; round: number; task: string; client: string; reason: string }
  /** Sent once the round is durable. */
  | ({ event: 'round' } & RoundSummary);
