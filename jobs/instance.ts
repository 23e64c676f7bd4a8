import type { AnyRows } from '../datasets/rows.js';
import type { JobAssets, ResolvedJob } from '../domains/adapter.js';
import { getJobAdapter, getModelAdapter, sharesDataStatistics } from '../domains/index.js';
import { listModels } from '../domains/job-models.js';
import { createValidationTasks } from '../domains/validation.js';
import { ReplyPipeline } from '../federation/aggregation/reply-pipeline.js';
import type { Domain, Method, Setup, Task } from '../federation/contract.js';
import { getClientLevelDp, type Job, NAMED_MODEL_PREFIX, SERVER_MODEL_KEY } from '../federation/job.js';
import { PrivacyAccountant } from '../federation/privacy/accountant.js';
import { checkPipelines, checkProtections } from '../federation/privacy/checks.js';
import type { RunProtections } from '../federation/privacy/disclosure.js';
import { getDpSgdPlan } from '../federation/privacy/dp-sgd.js';
import { findSelectionKey } from '../federation/schedule.js';
import type { LanguageModel } from '../models/language/model.js';
import { checkFreezePatterns, freezeTensors } from '../models/training/freeze.js';
import { mapValues } from '../shared/objects.js';
import { SettingError } from '../shared/settings.js';
import { withDpSgd } from './dp-sgd-method.js';

/** A method, built for one run. */
export interface MethodInstance extends Setup<unknown, Domain>, RunProtections {
  readonly method: Method<unknown, unknown, Domain>;
  /** The method's tasks, and their pooled and validation forms. */
  readonly tasks: readonly Task[];
}

/** Applies `train.freeze` to the models that clients train. The server's model and those of `models` stay whole. */
function freezeClientModels({ train: { freeze } }: Job, models: Map<string, Domain['model']>): void {
  if (!freeze) return;
  const clientModels = [...models].filter(([key]) => !key.startsWith(NAMED_MODEL_PREFIX));
  checkFreezePatterns(
    clientModels.map(([, model]) => ({ ...('frozenTensors' in model && model.frozenTensors), ...model.tensors })),
    freeze,
  );
  for (const [key, model] of clientModels)
    models.set(key, { ...model, tensors: freezeTensors(model.tensors, freeze) } as Domain['model']);
}

/** Builds the job's models, and all else that a method's `create` is given. */
function createSetup(resolved: ResolvedJob, schema: Domain['schema'], assets: JobAssets) {
  const { job, definition, verifier, loss, extensions } = resolved;
  const adapter = getJobAdapter(job);
  const models = new Map(
    [...listModels(job)].map(([key, options]) => [key, adapter.buildModel(key, options, { resolved, schema, assets })]),
  );
  freezeClientModels(job, models);
  const [model] = models.values();
  const { name: _, ...options } = job.method;
  return {
    job,
    options,
    schema,
    model,
    groups: new Map(job.clients.groups?.map(({ name }) => [name, models.get(name) ?? model])),
    serverModel: models.get(SERVER_MODEL_KEY) as LanguageModel | undefined,
    models: mapValues(job.models ?? {}, (_, name) => models.get(NAMED_MODEL_PREFIX + name) as LanguageModel),
    pool: definition.needs?.pool ? assets.publicPool : undefined,
    verifier,
    loss,
    extensions,
  };
}

export const hasBufferedTask = (pipelines: Iterable<ReplyPipeline>) =>
  [...pipelines].some(({ release }) => release === 'buffer');

export function instantiateMethod(
  resolved: ResolvedJob,
  schema: Domain['schema'],
  assets: JobAssets = {},
): MethodInstance {
  const { job, definition } = resolved;
  const setup = createSetup(resolved, schema, assets);
  const dpSgd = getDpSgdPlan(job);
  const method = dpSgd ? withDpSgd(definition.create(setup), setup, dpSgd) : definition.create(setup);
  getJobAdapter(job).checkTasks?.(job, method.tasks);
  const methodTasks = method.tasks.flatMap((task) =>
    task.createPooledTask ? [task, task.createPooledTask(setup)] : [task],
  );
  const tasks = [...methodTasks, ...createValidationTasks(job, methodTasks)];
  const pipelines = tasks.map((task) => new ReplyPipeline(job, task));
  checkProtections(job);
  if (!definition.analytic) checkPipelines(job, pipelines);
  const selectionKey = findSelectionKey(job.schedule);
  if (selectionKey && hasBufferedTask(pipelines))
    throw new SettingError(['schedule', selectionKey], `"${job.method.name}" keeps its own clients at work.`);
  const noisedTaskCount = pipelines.filter(({ mechanism }) => mechanism).length;
  const clientLevelDp = getClientLevelDp(job);
  return {
    ...setup,
    method,
    tasks,
    accountant: clientLevelDp && new PrivacyAccountant(job, clientLevelDp, noisedTaskCount),
    pipelines: new Map(pipelines.map((pipeline) => [pipeline.task.name, pipeline])),
    sharesStatistics: sharesDataStatistics(job),
  };
}

export const getGroupModel = <D extends Domain>({ groups, model }: Setup<unknown, D>, group?: string): D['model'] =>
  groups.get(group ?? '') ?? model;

/** Encodes rows by the run's schema. Throws unless each of `models` can take them. */
export function encodeExamples(
  instance: MethodInstance,
  rows: AnyRows,
  models: Iterable<Domain['model']>,
): Domain['data'] {
  const examples = getModelAdapter(instance.model).encodeRows(rows, instance);
  for (const model of models) instance.method.checkData?.(examples, model);
  return examples;
}
