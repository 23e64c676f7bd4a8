import { type Fit, type Fitted, fitModel } from '../../models/training.js';
import type { Client, Setup } from '../contract.js';

/** One round of the job's `train` settings on a client's own data. */
export function trainLocally(
  { job, model }: Setup,
  { compute, data, random }: Client<unknown>,
  start: Pick<Fit, 'weights'> & Partial<Fit>,
): Promise<Fitted> {
  return fitModel(compute, { model, data: data.train, settings: job.train, random, ...start });
}
