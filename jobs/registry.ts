import * as z from 'zod';
import { builtInVerifiers, type Verifier } from '../datasets/verifiers/verifiers.js';
import type { MethodDefinition, Plugin } from '../federation/contract.js';
import {
  BUILT_IN_MODELS,
  describeModelKey,
  getJobDomain,
  getModelKind,
  type Job,
  jobSchema,
  listModels,
  trainsLanguage,
} from '../federation/job.js';
import { checkProtections } from '../federation/privacy/checks.js';
import type { ModelDefinition } from '../models/classifiers/custom-model.js';
import { isLanguageOptions } from '../models/language/options.js';
import { isRankerOptions } from '../models/ranking/options.js';
import type { RankerDefinition } from '../models/ranking/ranker.js';
import { isRecord } from '../shared/objects.js';
import { parseSettings, SettingError } from '../shared/settings.js';
import { suggestName } from '../shared/suggest.js';

/** Each is loaded when a job names it, so an app carries only what it runs. */
const builtInMethods = new Map<string, () => Promise<{ default: MethodDefinition }>>([
  ['fedavg', () => import('../methods/averaging/fedavg.js')],
  ['fedprox', () => import('../methods/averaging/fedprox.js')],
  ['fedavgm', () => import('../methods/averaging/fedavgm.js')],
  ['fedadam', () => import('../methods/averaging/fedadam.js')],
  ['fedyogi', () => import('../methods/averaging/fedyogi.js')],
  ['scaffold', () => import('../methods/averaging/scaffold.js')],
  ['fedbuff', () => import('../methods/averaging/fedbuff.js')],
  ['fedper', () => import('../methods/personalization/fedper.js')],
  ['lg-fedavg', () => import('../methods/personalization/lg-fedavg.js')],
  ['fedbn', () => import('../methods/personalization/fedbn.js')],
  ['fedcg', () => import('../methods/personalization/fedcg/index.js')],
  ['fedpdm', () => import('../methods/personalization/fedpdm/index.js')],
  ['grpo', () => import('../methods/rl/grpo.js')],
  ['gspo', () => import('../methods/rl/gspo.js')],
  ['dapo', () => import('../methods/rl/dapo.js')],
  ['rloo', () => import('../methods/rl/rloo.js')],
  ['hacpo', () => import('../methods/rl/hacpo/index.js')],
  ['ha-dw', () => import('../methods/rl/extensions/ha-dw/index.js')],
  ['rollout-scheduler', () => import('../methods/rl/extensions/rollout-scheduler/index.js')],
  ['sage', () => import('../methods/rl/extensions/sage/index.js')],
  ['r2m', () => import('../methods/rl/extensions/r2m/index.js')],
  ['epistemic-exploration', () => import('../methods/rl/extensions/epistemic-exploration/index.js')],
  ['opd', () => import('../methods/distillation/opd.js')],
  ['wdl-opd', () => import('../methods/distillation/wdl-opd.js')],
  ['fedmkt', () => import('../methods/distillation/fedmkt.js')],
  ['fedcollm', () => import('../methods/distillation/fedcollm.js')],
  ['lada', () => import('../methods/distillation/lada/index.js')],
  ['elstar', () => import('../methods/ranking/elstar.js')],
  ['unifar', () => import('../methods/ranking/unifar.js')],
  ['t-mkr', () => import('../methods/ranking/t-mkr.js')],
  ['fair-moe', () => import('../methods/ranking/fair-moe.js')],
  ['unpair-gr', () => import('../methods/ranking/unpair-gr/index.js')],
  ['lasar', () => import('../methods/ranking/lasar.js')],
  ['calir', () => import('../methods/ranking/calir.js')],
  ['realign', () => import('../methods/ranking/realign.js')],
  ['intent-anony', () => import('../methods/ranking/intent-anony.js')],
  ['pre-route', () => import('../methods/ranking/pre-route.js')],
  ['local', () => import('../methods/baselines/local.js')],
  ['central', () => import('../methods/baselines/central.js')],
  ['stats', () => import('../methods/baselines/stats.js')],
]);

const filterMethodPlugins = (plugins: readonly Plugin[]) => plugins.filter((plugin) => 'create' in plugin);

/** `plugins` holds the user's plugins, which take precedence. A job only ever names one; it never carries code. */
export const listMethodNames = (plugins: readonly Plugin[] = []) => [
  ...new Set([...builtInMethods.keys(), ...filterMethodPlugins(plugins).map(({ name }) => name)]),
];

export async function findMethod(name: string, plugins: readonly Plugin[] = []): Promise<MethodDefinition> {
  const definition =
    filterMethodPlugins(plugins).find((method) => method.name === name) ??
    (await builtInMethods.get(name)?.())?.default;
  if (!definition)
    throw new SettingError(
      ['method', 'name'],
      `"${name}" is not known. ${suggestName(name, listMethodNames(plugins))}`,
    );
  return definition;
}

function findVerifier(name: string, plugins: readonly Plugin[]): Verifier {
  const known = [...plugins.filter((plugin) => 'verify' in plugin), ...builtInVerifiers];
  const verifier = known.find((each) => each.name === name);
  if (!verifier)
    throw new SettingError(
      ['verifier'],
      `"${name}" is not known. ${suggestName(
        name,
        known.map((each) => each.name),
      )}`,
    );
  return verifier;
}

/** The plugins' models that the job names. */
function findPluginModels(job: Job, plugins: readonly Plugin[]): ModelDefinition[] {
  const known = plugins.filter((plugin) => 'build' in plugin);
  return [...listModels(job)].flatMap(([key, model]) => {
    if (model.name !== 'own') return [];
    const found = known.find(({ name }) => name === model.plugin);
    if (found) return [found];
    const names = [...BUILT_IN_MODELS.filter((name) => name !== 'own'), ...known.map(({ name }) => name)];
    const group = job.clients.groups?.findIndex(({ name }) => name === key) ?? -1;
    const path = group < 0 ? describeModelKey(key).split('.') : ['clients', 'groups', group, 'model'];
    throw new SettingError([...path, 'name'], `"${model.plugin}" is not known. ${suggestName(model.plugin, names)}`);
  });
}

/** A job with every default filled in, and what it names. */
export interface ResolvedJob {
  readonly job: Job;
  readonly definition: MethodDefinition;
  readonly verifier: Verifier;
  readonly ownModels: readonly ModelDefinition[];
  /** If the model is a ranking model. */
  readonly ranker?: RankerDefinition;
}

function checkGroups(job: Job, { name, mixesModels }: MethodDefinition): void {
  for (const [i, group] of job.clients.groups?.entries() ?? []) {
    const groupError = (problem: string) => new SettingError(['clients', 'groups', i], problem);
    if (!mixesModels) throw groupError(`"${name}" needs every client to have the same model.`);
    if (getModelKind(group.model ?? job.model) !== getJobDomain(job))
      throw groupError('a job cannot mix language models with classifiers or ranking models.');
    if (group.model?.from && !isLanguageOptions(group.model))
      throw groupError("a group's classifier cannot start from a file.");
    if (job.clients.groups?.findIndex((other) => other.name.toLowerCase() === group.name.toLowerCase()) !== i)
      throw groupError(`two groups are named "${group.name}".`);
  }
}

const KIND_LABELS = { classifier: 'a classifier', language: 'a language model', ranking: 'a ranking model' };

function checkDomain(job: Job, { name, trains = 'classifier', model }: MethodDefinition): void {
  const domain = getJobDomain(job);
  const isLanguageJob = trainsLanguage(job);
  if (model && job.model.name !== model) throw new SettingError(['model'], `"${name}" needs the model "${model}".`);
  if (trains !== 'any' && trains !== domain) {
    const hint = trains === 'language' ? ': gpt, llama or pretrained' : `, not ${KIND_LABELS[domain]}`;
    throw new SettingError(['model'], `"${name}" needs ${KIND_LABELS[trains]}${hint}.`);
  }
  if (isLanguageJob && ![...listModels(job).values()].every(isLanguageOptions))
    throw new SettingError(['model'], 'a job cannot mix language models with classifiers.');
  const languageOnlyKeys = {
    models: job.models,
    'server.model': job.server.model,
    ...(domain === 'classifier' && {
      public: job.public,
      'server.data.generate': job.server.data?.generate,
      'data.generate': job.data.generate,
    }),
    'clients.groups': job.clients.groups?.some(({ data }) => data),
  };
  for (const [key, value] of Object.entries(isLanguageJob ? {} : languageOnlyKeys))
    if (value) throw new SettingError(key.split('.'), 'only a job of language models can use this.');
  if (job.evaluate.responses === 'exact' && job.verifier !== 'exact')
    throw new SettingError(
      ['evaluate', 'responses'],
      'it can be "exact" only with the verifier "exact", which has one right answer.',
    );
}

/**
 * The job with just those of its further models that the method needs, so that one file serves a method and its
 * baselines.
 */
function keepNeededModels(job: Job, { name, needs = {} }: MethodDefinition, options: Record<string, unknown>): Job {
  const requireSetting = <T>(value: T | undefined, ...path: string[]): T => {
    if (value) return value;
    throw new SettingError(path, `"${name}" needs it.`);
  };
  if (needs.pool) requireSetting(job.public, 'public');
  const keys = typeof needs.models === 'function' ? needs.models(options) : needs.models;
  return {
    ...job,
    models: keys?.length
      ? Object.fromEntries(keys.map((key) => [key, requireSetting(job.models?.[key], 'models', key)]))
      : undefined,
    server: {
      ...job.server,
      model: needs.serverModel ? requireSetting(job.server.model, 'server', 'model') : undefined,
    },
  };
}

/** What the job writes under `train` wins, key by key. An optimiser of another name takes nothing from the method's. */
function applyTrainingDefaults(rawJob: unknown, defaults: Readonly<Record<string, unknown>>): unknown {
  const { train = {}, ...rest } = rawJob as { train?: Record<string, unknown> };
  const jobOptimizer = typeof train.optimizer === 'string' ? { name: train.optimizer } : train.optimizer;
  const defaultOptimizer = defaults.optimizer;
  const shouldMerge =
    isRecord(jobOptimizer) &&
    isRecord(defaultOptimizer) &&
    (jobOptimizer.name ?? defaultOptimizer.name) === defaultOptimizer.name;
  return {
    ...rest,
    train: { ...defaults, ...train, ...(shouldMerge && { optimizer: { ...defaultOptimizer, ...jobOptimizer } }) },
  };
}

/** A method that is made for one model lends that its name. */
function applyDefaultModel(rawJob: unknown, name: string | undefined): unknown {
  const { model = {} } = rawJob as { model?: unknown };
  return name && isRecord(model) ? { ...(rawJob as object), model: { name, ...model } } : rawJob;
}

export async function resolveJob(draft: unknown, plugins: readonly Plugin[] = []): Promise<ResolvedJob> {
  const anyTraining = { train: z.looseObject({}).optional() };
  const anyModel = { model: z.unknown().optional() };
  const { name, ...rawOptions } = parseSettings(jobSchema.extend({ ...anyTraining, ...anyModel }), draft).method;
  const definition = await findMethod(name, plugins);
  const rawJob = applyDefaultModel(draft, definition.model);
  const { model } = parseSettings(jobSchema.extend(anyTraining), rawJob);
  const ranker = isRankerOptions(model)
    ? await (await import('../models/ranking/registry.js')).loadRankerDefinition(model)
    : undefined;
  const options = parseSettings(definition.options, rawOptions, ['method']);
  const parsedJob = parseSettings(
    jobSchema,
    applyTrainingDefaults(rawJob, definition.training?.(options) ?? ranker?.training ?? {}),
  );
  const ownModels = findPluginModels(parsedJob, plugins);
  checkGroups(parsedJob, definition);
  checkDomain(parsedJob, definition);
  if (ranker?.exclusive && definition.model !== model.name)
    throw new SettingError(
      ['method'],
      `only "${model.name}" can train this model. For a central run, set clients.count to 1.`,
    );
  if (definition.analytic && parsedJob.privacy.dp)
    throw new SettingError(
      ['privacy', 'dp'],
      'sites then withhold their statistics, which is all that this job asks for.',
    );
  const job = { ...keepNeededModels(parsedJob, definition, options), ...(definition.analytic && { rounds: 1 }) };
  // A split by column has as many clients as the data says.
  if (job.data.partition.name !== 'column' || job.clients.count) checkProtections(job);
  return {
    definition,
    ownModels,
    ranker,
    verifier: findVerifier(job.verifier, plugins),
    job: { ...job, method: { name, ...options } },
  };
}
