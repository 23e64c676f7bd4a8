import type { RoundJournal } from './round-journal.js';
import type { TaskDispatcher } from './task-dispatcher.js';
import type { WaitRule } from './wait-rule.js';

/** One try at a round, with one cohort. A round that is drawn again has a new one. */
export interface RoundAttempt {
  readonly cohort: readonly string[];
  /** The fewest accepted replies with which a task can close. */
  readonly quorum: number;
  /** Under over-selection, the number of accepted replies that closes a task. */
  readonly target?: number;
  readonly dispatcher: TaskDispatcher;
  readonly journal: RoundJournal;
  readonly waitRules: Readonly<Record<'training' | 'evaluation', WaitRule>>;
}
