import { loadDataset } from '../../../datasets/node/load.js';
import type { Rows } from '../../../datasets/rows.js';
import type { Classification } from '../../../federation/contract.js';
import { getReadOptions } from '../../../federation/job.js';
import type { NodeDomainAdapter } from '../../node/adapter.js';
import { importClassifierInputs, importClassifierPreview } from './inputs.js';
import { exportSavedClassifier, predictFile } from './saved-model.js';

export default {
  loadData: (job, { path }, _random, fields) => loadDataset(path, { ...getReadOptions(job), groupBy: fields?.groupBy }),
  importInputs: importClassifierInputs,
  importPreview: importClassifierPreview,
  takesQueries: false,
  predict: predictFile,
  exportOnnx: exportSavedClassifier,
  exportMerged: async (...args) => (await import('./encoder-export.js')).exportMergedEncoder(...args),
} satisfies NodeDomainAdapter<Classification, Rows>;
