import { type AnyRows, type Dataset, holdOut } from '../datasets/rows.js';
import type { Domain } from '../federation/contract.js';
import { getSiteTestFraction, type Job } from '../federation/job.js';
import type { Layer } from '../models/nn/layer.js';
import { SeededRandom } from '../shared/random/seeded.js';
import type { DomainAdapter, DomainKind } from './adapter.js';
import { classificationAdapter } from './classification/adapter.js';
import { externalAdapter } from './external/adapter.js';
import { getJobKind } from './job-models.js';
import { languageAdapter } from './language/adapter.js';
import { rankingAdapter } from './ranking/adapter.js';

export const ADAPTERS: Readonly<Record<DomainKind, DomainAdapter>> = {
  classifier: classificationAdapter,
  language: languageAdapter,
  ranking: rankingAdapter,
  external: externalAdapter,
};

export const getJobAdapter = (job: Job): DomainAdapter => ADAPTERS[getJobKind(job)];

/** A bare layer, such as one half of a network, counts as a classifier. */
export const getModelAdapter = (model: Layer | Domain['model']): DomainAdapter =>
  ADAPTERS['forward' in model ? 'classifier' : model.kind];

/** Whether the clients pool their labels and column statistics before round 1. */
export function sharesDataStatistics(job: Job): boolean {
  const { fixedSchema, isRunBySites } = getJobAdapter(job);
  return !fixedSchema && !isRunBySites && !job.privacy.dp;
}

/** What a site's owner is told about its data, before it joins. */
export function listSiteWarnings(job: Job, data: Dataset<AnyRows>): string[] {
  return [...(data.train.warnings ?? []), ...(getJobAdapter(job).listColumnWarnings?.(job, data, 'site') ?? [])];
}

/** Sets aside the job's `data.testFraction` of one client's rows, unless the data says which rows are for testing. */
export function holdOutClientRows(job: Job, data: Dataset<AnyRows>, clientId: string): Dataset<AnyRows> {
  if (getJobAdapter(job).hasOwnSplits) return data;
  return holdOut(data, getSiteTestFraction(job), new SeededRandom(job.seed, clientId, 'holdout'));
}
