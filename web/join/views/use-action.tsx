import { useState } from 'preact/hooks';
import { getErrorMessage } from '../../../shared/errors.js';
import { Problem } from './parts.js';

interface Outcome<Result> {
  readonly isBusy?: boolean;
  readonly result?: Result;
  readonly problem?: { readonly message: string; readonly dataName?: string };
}

/** Runs one piece of work at a time. `feedback` shows that it is under way, or why it failed. */
export function useAction<Result>(failureTitle: string) {
  const [outcome, setOutcome] = useState<Outcome<Result>>({});
  async function run(work: () => Promise<Result>, dataName?: string): Promise<void> {
    if (outcome.isBusy) return;
    setOutcome({ isBusy: true });
    try {
      setOutcome({ result: await work() });
    } catch (error) {
      setOutcome({ problem: { message: getErrorMessage(error), dataName } });
    }
  }
  const feedback = outcome.isBusy ? (
    <p class="muted">Working…</p>
  ) : (
    outcome.problem && <Problem title={failureTitle} {...outcome.problem} />
  );
  return { run, result: outcome.result, feedback };
}
