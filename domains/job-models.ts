import { describeModelKey, type Job, NAMED_MODEL_PREFIX, SERVER_MODEL_KEY } from '../federation/job.js';
import { classifierOptionsSchema } from '../models/classifiers/zoo.js';
import { isLanguageOptions } from '../models/language/options.js';
import { isRecord, withPrefix } from '../shared/objects.js';
import { type KeyPath, SettingError } from '../shared/settings.js';
import type { DomainKind } from './adapter.js';

/** Whether a job's `model`, as it was written, is an external one. */
export const isExternalModel = (written: unknown) => (isRecord(written) ? written.name : written) === 'external';

/** In a resolved job, every name that is of no other kind is a registered ranker's. */
export function getModelKind(options: { name: string }): DomainKind {
  const { name } = options;
  if (isExternalModel(options)) return 'external';
  if (isLanguageOptions(options)) return 'language';
  return classifierOptionsSchema.options.some(({ shape }) => shape.name.value === name) ? 'classifier' : 'ranking';
}

/**
 * The options of each model that a job writes out. The job's own is under '', a group's under its name, the server's under
 * `SERVER_MODEL_KEY`, and one of `models` under `NAMED_MODEL_PREFIX` and its name.
 */
export function listModels({ model, models = {}, clients, server }: Job): Map<string, Job['model']> {
  const groupModels =
    clients.groups?.flatMap((group) => (group.model ? [[group.name, group.model] as const] : [])) ?? [];
  // With a language model for every group, the job's own is not needed.
  const isDefaultUnused =
    model.name === 'auto' && groupModels.length === clients.groups?.length && isLanguageOptions(groupModels[0][1]);
  const extraModels = Object.entries({
    ...withPrefix(NAMED_MODEL_PREFIX, models),
    ...(server.model && { [SERVER_MODEL_KEY]: server.model }),
  });
  return new Map([...(isDefaultUnused ? [] : [['', model] as const]), ...groupModels, ...extraModels]);
}

/** Where a job writes the model that has this key in `listModels`. */
export function getModelPath({ clients }: Job, key: string): KeyPath {
  const group = clients.groups?.findIndex(({ name }) => name === key) ?? -1;
  return group < 0 ? describeModelKey(key).split('.') : ['clients', 'groups', group, 'model'];
}

/** The kind of a job's models. One language model anywhere makes it a job of language models. */
export const getJobKind = (job: Job): DomainKind =>
  [...listModels(job).values()].some(isLanguageOptions) ? 'language' : getModelKind(job.model);

/** Throws for the first of these keys, such as `server.model`, that has a value. */
function refuseKeys(values: Readonly<Record<string, unknown>>, problem: string): void {
  for (const [key, value] of Object.entries(values)) if (value) throw new SettingError(key.split('.'), problem);
}

/** Throws if the job has a key that only language models can use, or one of `otherKeys`. */
export function refuseLanguageKeys(job: Job, otherKeys: Readonly<Record<string, unknown>> = {}): void {
  const groups = job.clients.groups ?? [];
  const fromFile = groups.findIndex(({ model }) => model?.from && model.name !== 'encoder');
  if (fromFile >= 0)
    throw new SettingError(
      ['clients', 'groups', fromFile],
      "a group's model can start from a file only if it is a language model or a pretrained encoder.",
    );
  refuseKeys(
    {
      models: job.models,
      'server.model': job.server.model,
      ...otherKeys,
      'clients.groups': groups.some(({ data }) => data),
    },
    'only a job of language models can use this.',
  );
}

/** Throws if the job has a key that only classifiers can use. */
export const refuseClassifierKeys = (job: Job) =>
  refuseKeys(
    {
      'train.loss': job.train.loss,
      'train.classWeights': job.train.classWeights,
      'train.labelSmoothing': job.train.labelSmoothing,
      'train.focalGamma': job.train.focalGamma,
      'data.entity': job.data.entity,
      'data.features': job.data.features,
      'data.labels': job.data.labels,
      'data.resize': job.data.resize,
      'train.augment': job.train.augment,
    },
    'only a classifier can use this.',
  );
