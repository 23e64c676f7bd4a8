import type { RunWarning, RunWarnings } from '../../federation/final-report.js';

/** This many of the first warnings are kept, and as many of the latest. */
const KEPT_AT_EACH_END = 50;

/** The warnings of a run, for its pages. They are stored with each round, and so outlast a restart. */
export class WarningLog {
  #warnings: RunWarnings;

  constructor(stored: RunWarnings = { listed: [], droppedCount: 0 }) {
    this.#warnings = stored;
  }

  get snapshot(): RunWarnings {
    return this.#warnings;
  }

  add({ round, message }: RunWarning): void {
    const { listed, droppedCount } = this.#warnings;
    if (listed.some((warning) => warning.message === message)) return;
    const dropped = listed.length < 2 * KEPT_AT_EACH_END ? 0 : 1;
    this.#warnings = {
      listed: [...listed.toSpliced(KEPT_AT_EACH_END, dropped), { round, message }],
      droppedCount: droppedCount + dropped,
    };
  }
}
