import {
  listIdentifierWarnings,
  listIgnoredLabelWarnings,
  listReadingWarnings,
} from '../../datasets/column-warnings.js';
import { createLabelCheck, type Examples, encodeRows } from '../../datasets/encoding.js';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { toRarestClasses } from '../../datasets/label-sets.js';
import { findAbsentNames } from '../../datasets/layouts.js';
import { findObjective, getObjective } from '../../datasets/objectives/index.js';
import { toDeciles } from '../../datasets/partition.js';
import type { Rows } from '../../datasets/rows.js';
import { type DataSchema, findSchemaMismatch, findUnknownLabels } from '../../datasets/schema.js';
import { areContinuousLabels, computeStatistics } from '../../datasets/statistics.js';
import type { Classification } from '../../federation/contract.js';
import { getReadOptions, type Job } from '../../federation/job.js';
import { buildClassifier, type Classifier, type ClassifierOptions } from '../../models/classifiers/zoo.js';
import { seededInitialWeights } from '../../models/nn/layer.js';
import { sampleRowIndices } from '../../models/training/fit.js';
import { freezeTensors } from '../../models/training/freeze.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { SettingError } from '../../shared/settings.js';
import type { DomainAdapter, ResolvedJob } from '../adapter.js';
import { getModelPath, listModels, refuseLanguageKeys } from '../job-models.js';
import { decodeTensorFile, encodeModelFile, MODEL_FILE } from '../model-file.js';
import { createRowPartitioner, splitRowsAtRandom } from '../row-splits.js';
import { checkDpSgdModel } from './dp-sgd-checks.js';
import { fetchEncoders } from './encoder-assets.js';
import { checkImageKeys } from './image-keys.js';
import { describeTask, estimateSchema, poolStatistics } from './infer-schema.js';
import { withModelInputs } from './model-inputs.js';
import { buildPredictorModel, describeModel, encodeModelTables } from './predictors.js';
import { findSeal, sealExamples } from './sealed-examples.js';

function sampleExamples(data: Examples, count: number, random: SeededRandom): Examples {
  const rows = sampleRowIndices(data.size, count, random);
  const labels = Int32Array.from(rows, (row) => data.labels[row]);
  return { shape: data.shape, size: count, labels, write: (row, ...into) => data.write(rows[row], ...into) };
}

/** One class for each row, which a skewed partition goes by. */
function toPartitionClasses(job: Job, { labels }: Rows): readonly string[] {
  const { task } = getReadOptions(job);
  const { labelSets, censoredLabels } = findObjective({ task }) ?? {};
  if (labelSets) return toRarestClasses(labels);
  if (censoredLabels) return toDeciles(labels.map((label) => String(censoredLabels.readTime(label))));
  return areContinuousLabels(labels, task) ? toDeciles(labels) : labels;
}

function checkColumnKeys(job: Job): void {
  const { label, labels, task, entity, types } = job.data;
  // This refuses keys that contradict each other.
  getReadOptions(job);
  if (labels && task === 'regression')
    throw new SettingError(['data', 'labels'], 'they are classes, and data.task is regression. Remove one of the two.');
  if (entity && findAbsentNames([entity], [label || '', ...Object.keys(types)]).length === 0)
    throw new SettingError(
      ['data', 'entity'],
      `"${entity}" never leaves a site, so it cannot be the label or have a type.`,
    );
}

function checkLabels({ definition, loss }: ResolvedJob, schema: DataSchema): void {
  if (definition.analytic) return;
  if (schema.classes.length === 0 && !schema.target)
    throw new SettingError(['data', 'label'], 'a job needs one to train on.');
  const { name } = getObjective(schema);
  if (loss?.objective && loss.objective !== name)
    throw new SettingError(
      ['train', 'loss'],
      `"${loss.name}" is for ${loss.objective}, and the labels call for ${name}.`,
    );
}

/** BatchNorm takes its statistics from the batch while it trains, and one row has none that hold for the others. */
function checkBatchNorm({ definition, job }: ResolvedJob, model: Classifier): void {
  const hasBatchNorm = Object.values(freezeTensors(model.tensors, job.train.freeze)).some(
    ({ role }) => role === 'statistic',
  );
  if (hasBatchNorm && job.privacy.dp?.unit)
    throw new SettingError(
      ['model'],
      'it has BatchNorm, which mixes the rows of a batch and keeps their statistics, so DP-SGD cannot cover it. For "cnn" or "mlp", set model.batchNorm to false. In another model, freeze those layers or replace them.',
    );
  if (hasBatchNorm && job.train.batchSize === 1 && !definition.analytic)
    throw new SettingError(
      ['train', 'batchSize'],
      'the model has BatchNorm, which cannot learn from batches of one row. Raise it, or take a model without BatchNorm.',
    );
}

/** Networks from a row of a table, an image or a bag of words to a class or a number. */
export const classificationAdapter: DomainAdapter<Classification, Rows> = {
  kind: 'classifier',
  noun: 'a classifier',
  hasLongSteps: false,
  checkJob(job) {
    checkColumnKeys(job);
    refuseLanguageKeys(job, {
      public: job.public,
      'server.data.generate': job.server.data?.generate,
      'data.generate': job.data.generate,
    });
  },

  estimateSchema,
  computeStatistics: (job, data) => computeStatistics(data, getReadOptions(job)),
  poolStatistics,
  findMismatch: findSchemaMismatch,
  findUnknownLabels,
  listColumnWarnings(job, data, owner) {
    const options = getReadOptions(job);
    return [...listReadingWarnings(data, options), ...(owner === 'site' ? listIdentifierWarnings(data, options) : [])];
  },
  describeTask,

  async readFile(file, job, fields) {
    const { detectFormat, readTextTable } = await import('../../datasets/formats/detect.js');
    return readTextTable(file, await detectFormat(file), { ...getReadOptions(job), groupBy: fields?.groupBy });
  },
  bufferExamples(examples, source, job, layout) {
    const collector = new ExampleCollector(source, getReadOptions(job), layout);
    return {
      checksTogether: false,
      add(positions, run) {
        const checkLabel = run && createLabelCheck(run.schema);
        for (const position of positions)
          collector.add(examples[position], position + 1, (label) =>
            checkLabel?.(label, () => `Example ${position + 1}`),
          );
      },
      snapshot: () => collector.rows,
    };
  },
  readsAsTable: true,
  hasOwnSplits: false,
  splitRows: splitRowsAtRandom,
  createPartitioner: (job, rows) => createRowPartitioner(job, rows, toPartitionClasses(job, rows)),
  countTrainingRows: (rows) => rows.labels.length,
  encodeRows: (rows, { schema, model }) => withModelInputs(encodeRows(rows, schema), rows, model),
  hasAccuracy: (schema) => getObjective(schema).hasAccuracy,
  sampleExamples,

  fetchAssets: fetchEncoders,
  buildModel(key, written, { resolved, schema, assets }) {
    checkLabels(resolved, schema);
    const { definition, job } = resolved;
    if (definition.predictor)
      return buildPredictorModel(
        { name: 'predictor', method: job.method, version: definition.version },
        schema,
        definition,
      );
    if (written.name === 'predictor')
      return buildPredictorModel(written, schema, assets.predictorMethod ?? resolved.predictorMethod);
    const { freeze } = resolved.job.train;
    const options = (
      written.name === 'encoder' && freeze ? { ...written, frozen: freeze } : written
    ) as ClassifierOptions;
    const model = buildClassifier(options, schema, resolved.pluginModels, assets.encoders?.get(key));
    if (model.encoder?.text && listModels(resolved.job).size > 1)
      throw new SettingError(getModelPath(resolved.job, key), 'a text encoder must be the only model of its job.');
    // After the model's own checks, since an encoder sets these keys itself.
    checkImageKeys(resolved.job, schema);
    checkBatchNorm(resolved, model);
    if (resolved.job.privacy.dp?.unit) checkDpSgdModel(model, 'network' in written);
    return model;
  },
  initialWeights: (job, model) => model.encoder?.startingWeights(job) ?? seededInitialWeights(job, model),

  listDataWarnings: (rows, model, schema) => [
    ...(model.encoder?.text?.listWarnings(rows) ?? []),
    ...(schema ? listIgnoredLabelWarnings(rows, schema) : []),
  ],
  // Encoding has already checked the rows against the schema.
  checkData() {},
  sealExamples,
  async fit(compute, model, data, options, { setup }) {
    const { fitClassifierOnData } = await import('./training.js');
    if (findSeal(data)) return fitClassifierOnData(setup, compute, { ...options, model, data });
    const { skipFrozenBackbone } = await import('./frozen-features.js');
    // A penalty here reads only weights, so it does not stand in the way of that.
    const inputs = await skipFrozenBackbone(compute, { ...options, model, data });
    return fitClassifierOnData(setup, compute, { ...options, ...inputs });
  },
  score: async (...args) => (await import('./training.js')).scoreClassifier(...args),

  encodeModel: encodeModelFile,
  encodeFolder: (model, weights, setup) =>
    model.predictor && {
      [MODEL_FILE]: encodeModelFile({ weights }, setup),
      ...encodeModelTables(describeModel(model, weights)),
    },
  decodeWeights: (bytes, source) => decodeTensorFile(bytes, source).tensors,
  toStoredModel: (model, trained, { schema }) => ({
    weights: trained.weights,
    options: trained.model ?? model.options,
    schema,
  }),
};
