import type { External } from '../../federation/contract.js';
import type { ExternalOptions } from '../../models/external/model.js';
import type { DomainAdapter } from '../adapter.js';
import { decodeModelFile, encodeModelFile } from '../model-file.js';
import { createExternalEvaluation } from './evaluation.js';
import { checkExternalJob, checkExternalTasks } from './job-checks.js';
import { refuseToRun } from './refusal.js';

/** Models that sites train with code of their own. A server or a relay needs only their tensors. */
export const externalAdapter: DomainAdapter<External> = {
  kind: 'external',
  noun: 'an external model',
  isRunBySites: true,
  hasLongSteps: false,
  checkJob: checkExternalJob,
  checkTasks: checkExternalTasks,

  fetchAssets: async () => ({}),
  buildModel: (_key, options, { resolved, schema }) => ({
    kind: 'external',
    options: options as ExternalOptions,
    tensors: schema.tensors,
    sumsMetrics: resolved.job.privacy.secureAggregation !== undefined,
  }),
  createSharedEvaluation: createExternalEvaluation,
  encodeModel: (trained, setup) => encodeModelFile(trained, { ...setup, schema: { kind: 'external', tensors: {} } }),
  decodeWeights: (bytes, source) => decodeModelFile(bytes, source).tensors,

  readsAsTable: false,
  hasOwnSplits: true,
  hasAccuracy: () => false,
  estimateSchema: refuseToRun,
  readFile: refuseToRun,
  bufferExamples: refuseToRun,
  splitRows: refuseToRun,
  createPartitioner: refuseToRun,
  countTrainingRows: refuseToRun,
  encodeRows: refuseToRun,
  initialWeights: refuseToRun,
  checkData: refuseToRun,
  fit: refuseToRun,
  score: refuseToRun,
  toStoredModel: refuseToRun,
};
