import type { Job } from '../../federation/job.js';
import { CoveyError } from '../../shared/errors.js';
import { allFinite } from '../../shared/tensor/tensor.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';

/** How clients of every version, and the server's own checks, word a value that has overflowed. */
const OVERFLOW = /NaN or infinity|is not a finite number|is too large to add|too large for the secure sum/;

export function checkFinite(state: unknown): void {
  for (const [name, tensor] of Object.entries(collectTensors(state)))
    if (!allFinite(tensor)) throw new CoveyError('failed', `"${name}" came out as NaN or infinity, and was not saved.`);
}

export const adviseLowerLearningRate = ({ train }: Job) => `lower train.optimizer.lr, which is ${train.optimizer.lr}`;

/** Adds the usual cause to the reason why a round failed, if that was an overflow. */
export const explainDivergence = (job: Job, reason: string) =>
  OVERFLOW.test(reason)
    ? `${reason.replace(/\.?$/, '.')} Training has diverged: ${adviseLowerLearningRate(job)}.`
    : reason;
