import { getJobAdapter } from '../../domains/index.js';
import type { Metrics } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import { CoveyError } from '../../shared/errors.js';
import { allFinite } from '../../shared/tensor/tensor.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';

/** How clients of every version, and the server's own checks, word a value that has overflowed. */
const OVERFLOW = /NaN or infinity|is not a finite number|is too large to add/;
/** Hundreds of times the loss of a model that guesses. The loss of a site's own code can have any scale. */
const DIVERGED_LOSS = 300;

export function checkFinite(state: unknown): void {
  for (const [name, tensor] of Object.entries(collectTensors(state)))
    if (!allFinite(tensor)) throw new CoveyError('failed', `"${name}" came out as NaN or infinity, and was not saved.`);
}

export const adviseLowerLearningRate = (job: Job) =>
  getJobAdapter(job).isRunBySites
    ? "lower the learning rate of the sites' own training"
    : `start a new run with a lower train.optimizer.lr, which is ${job.train.optimizer.lr}`;

/** Adds the usual cause to the reason why a round failed, if that was an overflow. */
export const explainDivergence = (job: Job, reason: string) =>
  OVERFLOW.test(reason)
    ? `${reason.replace(/\.?$/, '.')} Training has diverged: ${adviseLowerLearningRate(job)}. If it is only at one site, look for extreme values in that site's data.`
    : reason;

/** Training can diverge for many rounds, or for good, before anything overflows. */
export const findDivergenceWarning = (job: Job, { trainLoss }: Metrics) =>
  trainLoss > DIVERGED_LOSS && !getJobAdapter(job).isRunBySites
    ? `The training loss is ${trainLoss.toPrecision(3)}. Training has probably diverged: ${adviseLowerLearningRate(job)}.`
    : undefined;
