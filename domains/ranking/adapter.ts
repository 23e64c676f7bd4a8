import {
  createRankingDataset,
  getSplit,
  type RankingDataset,
  toRankingExamples,
} from '../../datasets/ranking/dataset.js';
import { parseRankingRecord, type RankingRecord } from '../../datasets/ranking/records.js';
import { subsetRows } from '../../datasets/rows.js';
import type { Ranking } from '../../federation/contract.js';
import { isEndless } from '../../federation/schedule.js';
import { buildRanker, initRankerWeights } from '../../models/ranking/build-ranker.js';
import type { LoadedRankerAssets, RankerDefinition } from '../../models/ranking/ranker.js';
import { enterStage } from '../../models/ranking/stages.js';
import { listEncoderAssets } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { SettingError } from '../../shared/settings.js';
import type { DomainAdapter } from '../adapter.js';
import { listModels, refuseClassifierKeys, refuseLanguageKeys } from '../job-models.js';
import { encodeModelFile } from '../model-file.js';
import { decodeRankerAssets, loadRankerAssets } from './assets.js';
import { createRankingEvaluator } from './evaluation.js';
import { decodeRanker, serializeRankerAssets } from './model-file.js';
import { createOwnerPartitioner } from './partition-by-owner.js';
import { applyJobSplits, applyRowLimits } from './splits.js';
import { describeUnknownItems } from './unknown-items.js';

export const RANKING_SCHEMA = { kind: 'ranking' } as const;

/** Models that recommend, search or forecast. Each brings its own training and metrics. */
export const rankingAdapter: DomainAdapter<Ranking, RankingDataset> = {
  kind: 'ranking',
  noun: 'a ranking model',
  hasLongSteps: false,
  checkJob(job) {
    refuseLanguageKeys(job);
    refuseClassifierKeys(job);
    if ([...listModels(job).values()].some(({ name }) => name !== job.model.name))
      throw new SettingError(
        ['clients', 'groups'],
        `every group's model must be "${job.model.name}", as the job's is.`,
      );
  },

  fixedSchema: RANKING_SCHEMA,
  estimateSchema: () => RANKING_SCHEMA,

  async readFile(file, job, fields) {
    const { readRankingFile } = await import('../../datasets/ranking/single-file.js');
    return readRankingFile(file, fields?.groupBy, job.data.dayFirst);
  },
  bufferExamples(examples, source) {
    let records: RankingRecord[] = [];
    return {
      checksTogether: true,
      add(positions, run) {
        const grown = records.concat(
          positions.map((position) => parseRankingRecord(examples[position], `Example ${position + 1}`)),
        );
        run?.checkRows(createRankingDataset(source, grown));
        records = grown;
      },
      snapshot: () => createRankingDataset(source, records),
    };
  },
  readsAsTable: false,
  // A test record needs the records around it, such as the user's earlier clicks.
  hasOwnSplits: true,
  splitRows: (job, { train }) => ({
    train: applyRowLimits(job, applyJobSplits(job, train)),
    spare: subsetRows(train, []),
  }),
  createPartitioner: createOwnerPartitioner,
  countTrainingRows: ({ records }) => records.filter((record) => getSplit(record) === 'train').length,
  encodeRows: (rows, { job }) => toRankingExamples(applyJobSplits(job, rows), job.evaluate.on === 'validation'),
  hasAccuracy: () => false,

  // The catalogue comes whole, so asking for it shows nothing of the client's data.
  async fetchAssets(_job, { poolJson }, _groups, downloader) {
    const rankerAssets = decodeRankerAssets(await downloader.read(poolJson, 'the catalogue'));
    for (const asset of listEncoderAssets(rankerAssets.encoder)) await downloader.download(asset, 'the text encoder');
    return { rankerAssets: await loadRankerAssets(rankerAssets, downloader) };
  },
  buildModel: (_key, options, { resolved, assets }) =>
    buildRanker(resolved.ranker as RankerDefinition, options, assets.rankerAssets as LoadedRankerAssets),
  initialWeights: initRankerWeights,

  listDataWarnings: describeUnknownItems,
  checkData: (data, model) => model.check(data),
  trainsInStages: (model) => model.stages !== undefined,

  async fit(compute, model, data, options, { setup, round }) {
    const stage = enterStage(model, round, options);
    const { rounds } = setup.job;
    // A run with no last round would never leave the start of a curriculum, so it begins at the end.
    const elapsed = ((isEndless(rounds) ? rounds : round) - 1) / rounds;
    return { ...(await model.fit(compute, data, { ...options, ...stage, elapsed })), pinned: stage.pinned };
  },
  async score() {
    throw inputError('A ranking model has no one accuracy or loss. Use sharedEvaluation.');
  },
  createEvaluator: createRankingEvaluator,

  encodeModel: (trained, setup) => encodeModelFile(trained, setup, serializeRankerAssets(setup.model.provisions)),
  decodeWeights: (bytes, source) => decodeRanker(bytes, source).weights,
  toStoredModel: ({ options, provisions }, { weights }, { job }) => ({ weights, options, provisions, job }),
};
