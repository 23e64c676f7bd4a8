import type { RankingDataset } from '../../../datasets/ranking/dataset.js';
import { loadRankingDataset } from '../../../datasets/ranking/node/load.js';
import type { Ranking } from '../../../federation/contract.js';
import { inputError } from '../../../shared/errors.js';
import type { NodeDomainAdapter } from '../../node/adapter.js';
import { importRankingInputs, importRankingPreview } from './inputs.js';
import { rankQueries, readRankerName } from './saved-model.js';

export default {
  loadData: (job, source, random, fields) =>
    loadRankingDataset({ ...source, encoding: job.data.encoding }, random, fields?.groupBy),
  importInputs: importRankingInputs,
  importPreview: importRankingPreview,
  isSavedModel: async (path) => (await readRankerName(path)) !== undefined,
  takesQueries: true,
  predict: rankQueries,
  async exportOnnx(modelPath) {
    throw inputError(`${modelPath} is a ranking model, and this needs a classifier.`);
  },
} satisfies NodeDomainAdapter<Ranking, RankingDataset>;
