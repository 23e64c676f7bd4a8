import { secureRandomHex } from '../../shared/digest.js';
import type { RunInputs } from './inputs.js';

/** The parts of a run that the fallback uses. */
interface ReplaceableRun {
  replaceJob(id: string, inputs: RunInputs): Promise<void>;
  warn(message: string): void;
  stop(cause: Error): void;
}

const WARNING =
  'A site runs release 0.1.0, so this run takes the defaults of that release. To get the revised ones, upgrade the site and start a new run.';

/**
 * A client of release 0.1.0 cannot run a job that has the revised defaults. If one asks for the job before the first round
 * opens, the run starts over with the first defaults, so that all its clients do the same.
 */
export class DefaultsFallback {
  #isSettled = false;
  #fallingBack: Promise<void> | undefined;

  constructor(private readonly readFirstInputs: () => Promise<RunInputs>) {}

  /** Resolves once the run's job is one that an older client can run, or when it is too late for that. */
  async apply(run: ReplaceableRun): Promise<void> {
    if (!this.#isSettled) this.#fallingBack ??= this.#fallBack(run).catch((error) => run.stop(error));
    await this.#fallingBack;
  }

  /** Resolves once the run's job can no longer change. */
  async settle(): Promise<void> {
    this.#isSettled = true;
    await this.#fallingBack;
  }

  async #fallBack(run: ReplaceableRun): Promise<void> {
    // The new id turns away a client that is still preparing the earlier job.
    await run.replaceJob(secureRandomHex(16), await this.readFirstInputs());
    run.warn(WARNING);
  }
}
