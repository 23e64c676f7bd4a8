import { Mutex } from '../../shared/async/mutex.js';
import { secureRandomHex } from '../../shared/digest.js';
import type { RunInputs } from './inputs.js';

/** The parts of a run that the fallback uses. */
interface ReplaceableRun {
  readonly inputs: RunInputs;
  replaceJob(id: string, inputs: RunInputs): Promise<void>;
  warn(message: string): void;
  stop(cause: Error): void;
}

const FALLBACK_WARNING =
  'A site runs release 0.1.0, so this run takes the defaults of that release. To get the revised ones, upgrade the site and start a new run.';
const RETURN_WARNING =
  'The site that runs release 0.1.0 has declined the job, so this run takes the revised defaults again.';

/**
 * A client of release 0.1.0 cannot run a job that has the revised defaults. Until its first round opens, a run has the first
 * defaults whenever such a client wants to take part, so that all its clients do the same.
 */
export class DefaultsFallback {
  /** The owners of the older clients that have asked for the job, and have not declined it. */
  readonly #olderOwners = new Set<string>();
  readonly #mutex = new Mutex();
  #isSettled = false;

  constructor(
    private readonly revisedInputs: RunInputs,
    private readonly readFirstInputs: () => Promise<RunInputs>,
  ) {}

  /** Resolves once the run has the first defaults, or at once if it is too late for that. */
  admit(run: ReplaceableRun, owner: string): Promise<void> {
    this.#olderOwners.add(owner);
    return this.#updateJob(run);
  }

  dismiss(run: ReplaceableRun, owner: string): Promise<void> {
    this.#olderOwners.delete(owner);
    return this.#updateJob(run);
  }

  /** Resolves once the run's job can no longer change. */
  settle(): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      this.#isSettled = true;
    });
  }

  #updateJob(run: ReplaceableRun): Promise<void> {
    return this.#mutex
      .runExclusive(async () => {
        const needsFirst = this.#olderOwners.size > 0;
        const hasFirst = run.inputs !== this.revisedInputs;
        if (this.#isSettled || needsFirst === hasFirst) return;
        // The new id turns away a client that is still preparing the earlier job.
        await run.replaceJob(secureRandomHex(16), needsFirst ? await this.readFirstInputs() : this.revisedInputs);
        run.warn(needsFirst ? FALLBACK_WARNING : RETURN_WARNING);
      })
      .catch((error) => run.stop(error));
  }
}
