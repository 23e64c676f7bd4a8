import {
  collectTextRows,
  type ParsedTextRecord,
  parseTextRecord,
  readTexts,
  type TextRows,
} from '../../datasets/text-records.js';
import type { Language } from '../../federation/contract.js';
import { describeModelKey, type Job, NAMED_MODEL_PREFIX } from '../../federation/job.js';
import { buildLanguageModel } from '../../models/language/model.js';
import type { LanguageOptions } from '../../models/language/options.js';
import { encodeLanguageModelFiles } from '../../models/language/saving.js';
import { sampleRowIndices } from '../../models/training/fit.js';
import { SettingError } from '../../shared/settings.js';
import type { DomainAdapter, RecordFields } from '../adapter.js';
import { refuseClassifierKeys } from '../job-models.js';
import { buildFileMetadata, decodeTensorFile, encodeModelFile } from '../model-file.js';
import { createRowPartitioner, splitRowsAtRandom } from '../row-splits.js';
import { fetchLanguageAssets } from './assets.js';
import { checkSupervisedRecords, listRecordWarnings } from './record-checks.js';
import { isRewardModel } from './tokenization.js';
import { initialLanguageWeights } from './weights.js';

export const LANGUAGE_SCHEMA = { kind: 'language' } as const;

/** The fields of a text record that are read beside its prompt and answer. */
export const getTextFields = ({ data }: Job, { groupBy, withLabels }: RecordFields = {}) => ({
  label: (withLabels && data.label) || undefined,
  groupBy,
});

/** Decoder-only transformers that write text, and reward models that score it. */
export const languageAdapter: DomainAdapter<Language, TextRows> = {
  kind: 'language',
  noun: 'a language model',
  modelNames: 'gpt, llama or pretrained',
  hasLongSteps: true,
  checkJob: refuseClassifierKeys,

  fixedSchema: LANGUAGE_SCHEMA,
  estimateSchema: () => LANGUAGE_SCHEMA,

  readFile: (file, job, fields) => readTexts(file, getTextFields(job, fields)),
  bufferExamples(examples, source) {
    const records: ParsedTextRecord[] = [];
    return {
      checksTogether: false,
      add(positions, run) {
        const added = positions.map((position) => parseTextRecord(examples[position], `Example ${position + 1}`));
        run?.checkRows(collectTextRows(source, added));
        for (const record of added) records.push(record);
      },
      snapshot: () => collectTextRows(source, records),
    };
  },
  readsAsTable: true,
  hasOwnSplits: false,
  splitRows: splitRowsAtRandom,
  createPartitioner: (job, rows) => createRowPartitioner(job, rows),
  countTrainingRows: (rows) => rows.records.length,
  encodeRows: ({ records, labels }) => ({ size: records.length, records, labels }),
  hasAccuracy: () => true,
  headlineMetrics: ['passAt1', 'serverPassAt1', 'rewardAccuracy', 'loss'],
  sampleExamples: (data, count, random) => ({
    size: count,
    records: sampleRowIndices(data.size, count, random).map((row) => data.records[row]),
  }),

  fetchAssets: fetchLanguageAssets,
  buildModel(key, options, { resolved: { definition }, assets }) {
    const model = buildLanguageModel(options as LanguageOptions, assets.checkpoints?.get(key));
    if (definition.trains === 'language' && isRewardModel(model) && key !== `${NAMED_MODEL_PREFIX}reward`)
      throw new SettingError(
        describeModelKey(key).split('.'),
        `"${definition.name}" cannot use a reward model here. "fedavg" trains one.`,
      );
    return model;
  },
  initialWeights: initialLanguageWeights,

  listDataWarnings: listRecordWarnings,
  checkData: checkSupervisedRecords,
  estimateMemory: async (...args) => (await import('./memory.js')).estimateLanguageMemory(...args),
  fit: async (compute, model, data, options) =>
    (await import('./supervised.js')).fitLanguageModel(compute, model, data, options),
  score: async (...args) => (await import('./supervised.js')).scoreLanguageModel(...args),

  encodeModel: encodeModelFile,
  decodeWeights: (bytes, source) => decodeTensorFile(bytes, source).tensors,
  encodeFolder: (model, weights, setup) => encodeLanguageModelFiles(model, weights, buildFileMetadata(setup)),
  toStoredModel: ({ options, checkpoint }, { weights }) => ({ weights, options, manifest: checkpoint?.manifest }),
};
