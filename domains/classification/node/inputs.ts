import { listTaskWarnings } from '../../../datasets/column-warnings.js';
import { buildDeclaredSchema, listMissingDeclarations } from '../../../datasets/declared-schema.js';
import { isDataAtHand } from '../../../datasets/node/at-hand.js';
import type { Dataset, Rows } from '../../../datasets/rows.js';
import { buildSchema, type DataSchema } from '../../../datasets/schema.js';
import { computeStatistics } from '../../../datasets/statistics.js';
import type { Classification } from '../../../federation/contract.js';
import { getReadOptions, type Job } from '../../../federation/job.js';
import { range } from '../../../shared/math.js';
import { readInput } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import type { ResolvedJob } from '../../adapter.js';
import { checkWeights, decodeTensorFile } from '../../model-file.js';
import type { ImportedInputs, ImportOptions, PreviewData, PreviewInputs, ServerData } from '../../node/adapter.js';
import { listEncoders } from '../encoder-assets.js';
import { addBalancedWeights, createControlledLoss } from '../job-loss.js';
import { readTableSchema } from '../model-file.js';
import { createPooledScorer } from '../pooled-scores.js';
import { importEncoders, offerEncoders } from './encoder-inputs.js';
import { openClassifier } from './open-classifier.js';

type ClassifierInputs = ImportedInputs<Classification, Rows>;

const STAND_IN_SCHEMA: DataSchema = { kind: 'image', shape: [1, 28, 28], classes: range(10).map(String) };
const STAND_IN_TEXT_SCHEMA: DataSchema = {
  kind: 'table',
  shape: [1],
  classes: ['0', '1'],
  columns: [{ name: 'text', type: 'text', buckets: 1 }],
};

const STAND_IN_TABLE_SCHEMA: DataSchema = {
  kind: 'table',
  shape: [10],
  classes: ['0', '1'],
  columns: range(10).map((i) => ({ name: `x${i}`, type: 'number', mean: 0, deviation: 1, flagged: false })),
};

const buildSchemaFromData = (job: Job, data: Dataset) =>
  buildSchema(computeStatistics(data, getReadOptions(job)), getReadOptions(job));

/** The job with the graph of the ONNX file that it names, and that file's weights. Nothing if it names none. */
async function importOnnxModel(job: Job) {
  if (job.model.name !== 'onnx') return undefined;
  if (!job.model.from) throw new SettingError(['model', 'from'], 'it must name the ONNX file.');
  const { loadOnnx } = await import('../../../models/classifiers/onnx/node/load.js');
  const { from, networkFormat, cut } = job.model;
  const imported = await loadOnnx(from, { freeze: job.train.freeze, format: networkFormat, cut });
  return { ...imported, job: { ...job, model: { ...job.model, network: imported.network } } };
}

/** The method `evaluate` takes its network, its classes and its inputs from the file, whatever the job or the sites say. */
async function importFinishedModel(job: Job, { findMethod }: ImportOptions<Rows>): Promise<ClassifierInputs> {
  const { from } = job.model;
  if (!from) throw new SettingError(['model', 'from'], '"evaluate" needs the model.safetensors of a finished run.');
  const bytes = await readInput(from);
  const { model, weights, schema } = await openClassifier(bytes, from, undefined, findMethod);
  const encoders = new Map(model.encoder ? [['', model.encoder.checkpoint]] : []);
  const offered = offerEncoders({ ...job, model: { ...model.options, from } }, encoders);
  const predictorMethod = model.options.name === 'predictor' ? await findMethod(model.options.method.name) : undefined;
  return {
    ...offered,
    assets: { ...offered.assets, predictorMethod },
    schema,
    digests: { 'model.from': sha256Sync(bytes) },
    readWeights: () => weights,
  };
}

/** The job's model, with any weights that `model.from` names. */
async function importWeightsFile(job: Job): Promise<Omit<ClassifierInputs, 'assets'>> {
  const onnx = await importOnnxModel(job);
  if (onnx)
    return {
      job: onnx.job,
      notes: onnx.notes,
      digests: { 'model.from': onnx.digest },
      readWeights: () => onnx.weights,
    };
  const path = job.model.from;
  if (!path || job.model.name === 'encoder') return { job, digests: {} };
  const bytes = await readInput(path);
  return {
    job,
    // A table's model that Covey trained before keeps its inputs, which new statistics would shift.
    schema: readTableSchema(bytes, path),
    digests: { 'model.from': sha256Sync(bytes) },
    readWeights: (model) => checkWeights(decodeTensorFile(bytes, path).tensors, model, path),
  };
}

async function importStartingModel(job: Job, host: ImportOptions<Rows>): Promise<ClassifierInputs> {
  if (job.method.name === 'evaluate') return importFinishedModel(job, host);
  const encoders = await importEncoders(job, host);
  const inputs = await importWeightsFile(encoders.job);
  return { ...encoders, ...inputs, digests: { ...encoders.digests, ...inputs.digests } };
}

/** A schema that owes nothing to the sites' data, if the job declares one or the server has data of its own. */
const buildPublicSchema = (job: Job, { own }: ServerData<Rows>) =>
  buildDeclaredSchema(getReadOptions(job)) ?? (own && buildSchemaFromData(job, own));

const adviseDeclarations = (job: Job) =>
  `Set server.data, or declare ${listMissingDeclarations(getReadOptions(job)).join('; and ')}.`;

/** Nothing, if the clients have yet to agree on the schema. */
function buildServerSchema(job: Job, data: ServerData<Rows>): DataSchema | undefined {
  const { own, clientStatistics } = data;
  const publicSchema = job.privacy.dp?.unit && buildPublicSchema(job, data);
  if (publicSchema) return publicSchema;
  if (clientStatistics)
    return addBalancedWeights(job, buildSchema(clientStatistics, getReadOptions(job)), clientStatistics);
  if (!job.privacy.dp) return undefined;
  const schema = own ? buildSchemaFromData(job, own) : buildDeclaredSchema(getReadOptions(job));
  if (schema) return schema;
  throw new SettingError(
    ['privacy', 'dp'],
    `sites then withhold their labels and column statistics, so the server needs to take them from elsewhere. ${adviseDeclarations(job)}`,
  );
}

function listSchemaNotes(job: Job, schema: DataSchema | undefined, data: ServerData<Rows>): string[] {
  const { clientStatistics } = data;
  if (!clientStatistics || !schema) return [];
  const taskNotes = listTaskWarnings(clientStatistics, schema, getReadOptions(job));
  if (!job.privacy.dp?.unit || job.model.from || buildPublicSchema(job, data)) return taskNotes;
  return [
    ...taskNotes,
    `This simulation takes labels and scaling from its clients' data, which epsilon does not cover and a deployment refuses. ${adviseDeclarations(job)}`,
  ];
}

export async function importClassifierInputs(
  { job }: ResolvedJob,
  data: ServerData<Rows>,
  host: ImportOptions<Rows>,
): Promise<ClassifierInputs> {
  const inputs = await importStartingModel(job, host);
  const schema = inputs.schema ?? buildServerSchema(inputs.job, data);
  return {
    ...inputs,
    schema,
    notes: [...(inputs.notes ?? []), ...listSchemaNotes(job, schema, data)],
    checkSchema(agreed) {
      createPooledScorer(agreed, job.evaluate);
      createControlledLoss(job, agreed);
    },
  };
}

/** With no data at hand, the model is sized for its ONNX input, or else for a stand-in. */
export async function importClassifierPreview(
  resolved: ResolvedJob,
  data: PreviewData<Rows>,
  options: ImportOptions<Rows>,
): Promise<PreviewInputs<Classification>> {
  const { name, from } = resolved.job.model;
  // A site that reads a job may lack the weights that the server starts from.
  const hasStartingModel = name === 'onnx' || isDataAtHand(from) || listEncoders(resolved.job).length > 0;
  const { job, schema, assets } = hasStartingModel
    ? await importStartingModel(resolved.job, options)
    : { job: resolved.job, assets: {}, schema: undefined };
  const knownSchema =
    schema ??
    (data.clientStatistics && buildServerSchema(job, data)) ??
    (job.privacy.dp && buildDeclaredSchema(getReadOptions(job)));
  if (knownSchema) return { job, assets, schema: knownSchema };
  const path = data.path ?? [job.server.data?.path, job.data.path].find(isDataAtHand);
  if (path)
    return {
      job,
      assets,
      schema: buildSchemaFromData(job, await options.loadData({ path }, new SeededRandom(job.seed))),
    };
  const network = job.model.name === 'onnx' ? job.model.network : undefined;
  if (network) return { job, assets, schema: { ...STAND_IN_SCHEMA, shape: network.input, classes: ['0', '1'] } };
  if (resolved.definition.predictor) return { job, assets, schema: STAND_IN_TABLE_SCHEMA, standIn: true };
  const readsText = job.model.name === 'encoder' && job.model.checkpoint?.tokenizer;
  return { job, assets, schema: readsText ? STAND_IN_TEXT_SCHEMA : STAND_IN_SCHEMA, standIn: true };
}
