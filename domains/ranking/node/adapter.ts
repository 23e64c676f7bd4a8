import { createRankingDataset, type RankingDataset } from '../../../datasets/ranking/dataset.js';
import { prepareDocuments } from '../../../datasets/ranking/documents.js';
import { loadRankingDataset } from '../../../datasets/ranking/node/load.js';
import type { Ranking } from '../../../federation/contract.js';
import { inputError } from '../../../shared/errors.js';
import type { NodeDomainAdapter } from '../../node/adapter.js';
import { importRankingInputs, importRankingPreview } from './inputs.js';
import { rankQueries, readRankerName } from './saved-model.js';

export default {
  async loadData(job, source, random, fields) {
    const loaded = await loadRankingDataset(
      { ...source, encoding: job.data.encoding, dayFirst: job.data.dayFirst },
      random,
      fields?.groupBy,
    );
    const { records, listed } = loaded.train;
    const passages = createRankingDataset(loaded.train.source, prepareDocuments(records), listed);
    return { ...loaded, train: { ...loaded.train, ...passages } };
  },
  importInputs: importRankingInputs,
  importPreview: importRankingPreview,
  isSavedModel: async (path) => (await readRankerName(path)) !== undefined,
  takesQueries: true,
  predict: rankQueries,
  async exportOnnx(modelPath) {
    throw inputError(`${modelPath} is a ranking model, and this needs a classifier.`);
  },
} satisfies NodeDomainAdapter<Ranking, RankingDataset>;
