import * as z from 'zod';
import { withLossChecks } from '../datasets/objectives/check-loss.js';
import type { JobLoss } from '../datasets/objectives/loss.js';
import type { ResolvedJob } from '../domains/adapter.js';
import { requirePredictorMethod } from '../domains/classification/predictors.js';
import { getModelPath, listModels } from '../domains/job-models.js';
import type { ExtensionDefinition, MethodDefinition, Plugin } from '../federation/contract.js';
import { BUILT_IN_MODELS, createJobSchema, type Job, jobSchema } from '../federation/job.js';
import { checkProtections } from '../federation/privacy/checks.js';
import { resolveDpSgdNoise } from '../federation/privacy/dp-sgd.js';
import type { ModelDefinition } from '../models/classifiers/custom-model.js';
import { suggestCheckpoint } from '../models/pretrained/suggest-checkpoint.js';
import type { RankerDefinition } from '../models/ranking/ranker.js';
import { DEFAULT_VALIDATION_FRACTION } from '../models/training/early-stopping.js';
import { isRecord } from '../shared/objects.js';
import { parseSettings, SettingError } from '../shared/settings.js';
import { checkJobConsistency } from './job-checks.js';
import { resolveMethodOptions } from './method-options.js';
import { PluginRegistry, unknownNameError } from './plugin-registry.js';

export type { ResolvedJob };

type WrittenJob = Record<string, unknown>;

export const listMethodNames = (plugins?: readonly Plugin[]) => new PluginRegistry(plugins).listNames('method');

export const findMethod = (name: string, plugins?: readonly Plugin[]): Promise<MethodDefinition> =>
  new PluginRegistry(plugins).require('method', name, ['method', 'name']);

/** All of a job but the two keys whose defaults depend on its method. */
const outlineSchema = jobSchema.extend({ train: z.looseObject({}).optional(), model: z.unknown().optional() });

const getWrittenName = (choice: unknown) => (isRecord(choice) ? choice.name : choice);

/** A method that is made for one model makes it the default. */
function applyDefaultModel(written: WrittenJob, name: string | undefined): WrittenJob {
  const { model = {} } = written;
  return name && isRecord(model) ? { ...written, model: { name, ...model } } : written;
}

/** What the job writes wins, key by key. */
function applyJobDefaults(written: WrittenJob, defaults: { rounds?: number; data?: object } | undefined): WrittenJob {
  if (!defaults) return written;
  return { ...defaults, ...written, data: { ...defaults.data, ...(written.data as object) } };
}

/** What the job writes under `train` wins, key by key. An optimiser of another name takes nothing from the default one. */
function applyTrainingDefaults(written: WrittenJob, defaults: Readonly<Record<string, unknown>>): WrittenJob {
  const train = (written.train ?? {}) as WrittenJob;
  const jobOptimizer = typeof train.optimizer === 'string' ? { name: train.optimizer } : train.optimizer;
  const defaultOptimizer = defaults.optimizer;
  const shouldMerge =
    isRecord(jobOptimizer) &&
    isRecord(defaultOptimizer) &&
    (jobOptimizer.name ?? defaultOptimizer.name) === defaultOptimizer.name;
  return {
    ...written,
    train: { ...defaults, ...train, ...(shouldMerge && { optimizer: { ...defaultOptimizer, ...jobOptimizer } }) },
  };
}

/** The rankers that the job's model and its groups' models name, by name. */
async function findRankers(written: WrittenJob, registry: PluginRegistry): Promise<Map<unknown, RankerDefinition>> {
  const { groups = [] } = (written.clients ?? {}) as { groups?: WrittenJob[] };
  const rankers = new Map<unknown, RankerDefinition>();
  for (const { model } of [written, ...groups]) {
    const name = getWrittenName(model);
    const ranker = typeof name === 'string' && (await registry.find('ranker', name));
    if (ranker) rankers.set(name, ranker);
  }
  return rankers;
}

/** The plugins' classifiers that the job names. */
async function findPluginModels(job: Job, registry: PluginRegistry): Promise<ModelDefinition[]> {
  const definitions: ModelDefinition[] = [];
  for (const [key, model] of listModels(job)) {
    if (model.name !== 'own') continue;
    const definition = await registry.find('model', model.plugin);
    if (definition) {
      definitions.push(definition);
      continue;
    }
    const path = [...getModelPath(job, key), 'name'];
    const checkpoint = suggestCheckpoint(model.plugin);
    if (checkpoint)
      throw new SettingError(
        path,
        `"${model.plugin}" is not known. Name a pretrained model in full, as on the Hugging Face Hub, such as ${checkpoint}. If a plugin adds it, give its --plugin.`,
      );
    const builtInNames = BUILT_IN_MODELS.filter((name) => name !== 'own' && name !== 'predictor');
    const names = [...builtInNames, ...registry.listNames('ranker'), ...registry.listNames('model')];
    throw unknownNameError(path, model.plugin, names);
  }
  return definitions;
}

/** The loss that `train.loss` names, and the `train` keys with that loss's defaults filled in. */
async function resolveLoss({ train }: Job, registry: PluginRegistry): Promise<{ train: Job['train']; loss?: JobLoss }> {
  if (!train.loss) return { train };
  const { name, ...written } = train.loss;
  if (name === 'focal' && !(await registry.find('loss', name)))
    throw new SettingError(
      ['train', 'loss'],
      'for focal loss, set train.focalGamma to 2 instead. If a plugin adds "focal", give its --plugin.',
    );
  const definition = await registry.require('loss', name, ['train', 'loss']);
  const options = parseSettings(definition.options ?? z.strictObject({}), written, ['train', 'loss']) as object;
  return {
    train: { ...train, loss: { name, ...options } },
    loss: {
      name,
      objective: definition.objective,
      compute: withLossChecks((outputs, labels) => definition.loss(outputs, labels, options), `The loss "${name}"`),
    },
  };
}

/** Early stopping needs validation rows, and a method that trains nothing has no use for them. */
function resolveValidation({ data, train }: Job, { analytic }: MethodDefinition): Job['data'] {
  const { validationFraction = DEFAULT_VALIDATION_FRACTION, ...otherKeys } = data;
  if (analytic || validationFraction === 0) return otherKeys;
  return train.earlyStopping ? { ...data, validationFraction } : data;
}

/** Drops the further models that the method does not need, so that one file serves a method and its baselines. */
function keepNeededModels(
  job: Job,
  { name, needs = {} }: MethodDefinition,
  extensions: readonly ExtensionDefinition[],
): Job {
  const requireSetting = <T>(value: T | undefined, ...path: string[]): T => {
    if (value) return value;
    throw new SettingError(path, `"${name}" needs it.`);
  };
  if (needs.pool) requireSetting(job.public, 'public');
  const { name: _, ...options } = job.method;
  const keys = [
    ...((typeof needs.models === 'function' ? needs.models(options) : needs.models) ?? []),
    ...extensions.flatMap((extension) => extension.needs?.models ?? []),
  ];
  const models = keys.map((key) => [key, requireSetting(job.models?.[key], 'models', key)]);
  return {
    ...job,
    models: models.length > 0 ? Object.fromEntries(models) : undefined,
    server: {
      ...job.server,
      model: needs.serverModel ? requireSetting(job.server.model, 'server', 'model') : undefined,
    },
  };
}

/** Checks a job as it was written, fills in its defaults, and finds the code that it names among built-ins and `plugins`. */
export async function resolveJob(draft: unknown, plugins: readonly Plugin[] = []): Promise<ResolvedJob> {
  const registry = new PluginRegistry(plugins);
  const { name, ...writtenOptions } = parseSettings(outlineSchema, draft).method;
  const definition = await registry.require('method', name, ['method', 'name']);
  const { options, extensions } = await resolveMethodOptions(definition, writtenOptions, registry);

  const written = applyDefaultModel(
    applyJobDefaults(draft as WrittenJob, definition.jobDefaults?.(options)),
    definition.model,
  );
  const rankers = await findRankers(written, registry);
  const ranker = rankers.get(getWrittenName(written.model));
  const schema = rankers.size > 0 ? createJobSchema([...rankers.values()].map((each) => each.options)) : jobSchema;
  const trainingDefaults = definition.training?.(options) ?? ranker?.training ?? {};
  const parsed = parseSettings(schema, applyTrainingDefaults(written, trainingDefaults));
  const pluginModels = await findPluginModels(parsed, registry);
  checkJobConsistency(parsed, definition, ranker);

  const { train, loss } = await resolveLoss(parsed, registry);
  const rounds = definition.analytic ? 1 : parsed.rounds;
  const data = resolveValidation(parsed, definition);
  const job = keepNeededModels(
    resolveDpSgdNoise({ ...parsed, rounds, method: { name, ...options }, data, train }),
    definition,
    extensions,
  );
  // A split by column has as many clients as the data says.
  if (job.data.partition.name !== 'column' || job.clients.count) checkProtections(job);
  const verifier = await registry.require('verifier', job.verifier, ['verifier']);
  const predictorMethod =
    job.model.name === 'predictor'
      ? await requirePredictorMethod(job.model, (method) => registry.find('method', method), "The job's model")
      : undefined;
  return {
    job,
    definition,
    extensions,
    pluginModels,
    predictorMethod,
    ranker,
    verifier,
    loss,
    plugins: registry.plugins,
  };
}
