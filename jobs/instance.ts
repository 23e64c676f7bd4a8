import { encodeRows } from '../datasets/encoding.js';
import { toRankingExamples } from '../datasets/ranking/dataset.js';
import type { AnyRows } from '../datasets/rows.js';
import type { DataSchema } from '../datasets/schema.js';
import { ReplyPipeline } from '../federation/aggregation/pipeline.js';
import type { Domain, Method, Setup } from '../federation/contract.js';
import {
  applyJobSplits,
  describeModelKey,
  listModels,
  NAMED_MODEL_PREFIX,
  SERVER_MODEL_KEY,
} from '../federation/job.js';
import { PrivacyAccountant } from '../federation/privacy/accountant.js';
import { checkPipelines, checkProtections } from '../federation/privacy/checks.js';
import { buildClassifier } from '../models/classifiers/zoo.js';
import type { LanguageCheckpoint } from '../models/language/checkpoint.js';
import { buildLanguageModel, type LanguageModel } from '../models/language/model.js';
import { isLanguageOptions } from '../models/language/options.js';
import { buildRanker } from '../models/ranking/build.js';
import { isRankerOptions } from '../models/ranking/options.js';
import type { LoadedRankerAssets, RankerDefinition } from '../models/ranking/ranker.js';
import { mapValues } from '../shared/objects.js';
import { SettingError } from '../shared/settings.js';
import type { ResolvedJob } from './registry.js';

/** A method, built for one run. */
export interface MethodInstance extends Setup<unknown, Domain> {
  readonly method: Method<unknown, unknown, Domain>;
  /** By task. */
  readonly pipelines: ReadonlyMap<string, ReplyPipeline>;
  /** If the job has differential privacy. */
  readonly accountant?: PrivacyAccountant;
}

/** For the language models that start from one, under the names that `listModels` gives. */
export type Checkpoints = ReadonlyMap<string, LanguageCheckpoint>;

export function instantiateMethod(
  { job, definition, verifier, ownModels, ranker }: ResolvedJob,
  schema: Domain['schema'],
  {
    checkpoints,
    pool,
    supplies,
  }: { checkpoints?: Checkpoints; pool?: Setup['pool']; supplies?: LoadedRankerAssets } = {},
): MethodInstance {
  const { name: _, ...options } = job.method;
  if ('classes' in schema && schema.classes.length === 0 && !schema.target && !definition.analytic)
    throw new SettingError(['data', 'label'], 'a job needs one to train on.');
  const models = new Map(
    [...listModels(job)].map(([name, modelOptions]) => [
      name,
      isLanguageOptions(modelOptions)
        ? buildLanguageModel(modelOptions, checkpoints?.get(name))
        : isRankerOptions(modelOptions)
          ? buildRanker(ranker as RankerDefinition, modelOptions, supplies as LoadedRankerAssets)
          : buildClassifier(modelOptions, schema as DataSchema, ownModels),
    ]),
  );
  if (definition.trains === 'language') {
    for (const [name, candidate] of models)
      if (
        candidate.kind === 'language' &&
        candidate.decoder.architecture.rewards &&
        name !== `${NAMED_MODEL_PREFIX}reward`
      )
        throw new SettingError(
          describeModelKey(name).split('.'),
          `"${definition.name}" cannot use a reward model here. "fedavg" trains one.`,
        );
  }
  const [model] = models.values();
  const groups = new Map(job.clients.groups?.map(({ name }) => [name, models.get(name) ?? model]));
  const extraSetup = {
    serverModel: models.get(SERVER_MODEL_KEY) as LanguageModel | undefined,
    models: mapValues(job.models ?? {}, (_, name) => models.get(NAMED_MODEL_PREFIX + name) as LanguageModel),
    pool: definition.needs?.pool ? pool : undefined,
  };
  const setup = { job, options, schema, groups, model, verifier, ...extraSetup };
  const method = definition.create(setup);
  const pipelines = method.tasks.map((task) => new ReplyPipeline(job, task));
  checkProtections(job);
  if (!definition.analytic) checkPipelines(job, pipelines);
  const accountant =
    job.privacy.dp && new PrivacyAccountant(job, job.privacy.dp, pipelines.filter(({ mechanism }) => mechanism).length);
  return {
    ...setup,
    method,
    accountant,
    pipelines: new Map(pipelines.map((pipeline) => [pipeline.task.name, pipeline])),
  };
}

export const getGroupModel = <D extends Domain>({ groups, model }: Setup<unknown, D>, group?: string): D['model'] =>
  groups.get(group ?? '') ?? model;

/** Rows in the run's terms. Throws unless each of `models` can take them. */
export function encodeExamples(
  { job, schema, method }: MethodInstance,
  rows: AnyRows,
  models: Iterable<Domain['model']>,
): Domain['data'] {
  const examples =
    rows.kind === 'language'
      ? { size: rows.records.length, records: rows.records, labels: rows.labels }
      : rows.kind === 'ranking'
        ? toRankingExamples(applyJobSplits(job, rows), job.evaluate.on === 'validation')
        : encodeRows(rows, schema as DataSchema);
  for (const model of models) method.checkData?.(examples, model);
  return examples;
}
