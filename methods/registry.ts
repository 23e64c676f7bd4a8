import * as z from 'zod';
import { builtInVerifiers, type Verifier } from '../datasets/verifiers.js';
import { isLanguage } from '../models/language/options.js';
import type { ModelDefinition } from '../models/own.js';
import { isRecord } from '../shared/records.js';
import { parseSettings, SettingError } from '../shared/settings.js';
import { suggest } from '../shared/suggest.js';
import { checkProtections } from './aggregation/checks.js';
import type { MethodDefinition, Plugin } from './contract.js';
import { BUILT_IN_MODELS, domainOf, type Job, jobSchema, kindOf, modelKey, modelsOf, trainsLanguage } from './job.js';
import { isRanking } from './ranking/options.js';
import type { RankerDefinition } from './ranking/ranker.js';

/** Each is loaded when a job names it, so an app carries only what it runs. */
const builtIn = new Map<string, () => Promise<{ default: MethodDefinition }>>([
  ['fedavg', () => import('./fedavg/index.js')],
  ['fedprox', () => import('./fedprox/index.js')],
  ['fedavgm', () => import('./fedavgm/index.js')],
  ['fedadam', () => import('./fedadam/index.js')],
  ['fedyogi', () => import('./fedyogi/index.js')],
  ['scaffold', () => import('./scaffold/index.js')],
  ['fedbuff', () => import('./fedbuff/index.js')],
  ['fedper', () => import('./fedper/index.js')],
  ['lg-fedavg', () => import('./lg-fedavg/index.js')],
  ['fedbn', () => import('./fedbn/index.js')],
  ['fedcg', () => import('./fedcg/index.js')],
  ['fedpdm', () => import('./fedpdm/index.js')],
  ['grpo', () => import('./grpo/index.js')],
  ['gspo', () => import('./gspo/index.js')],
  ['dapo', () => import('./dapo/index.js')],
  ['rloo', () => import('./rloo/index.js')],
  ['hacpo', () => import('./hacpo/index.js')],
  ['ha-dw', () => import('./ha-dw/index.js')],
  ['rollout-scheduler', () => import('./rollout-scheduler/index.js')],
  ['sage', () => import('./sage/index.js')],
  ['r2m', () => import('./r2m/index.js')],
  ['epistemic-exploration', () => import('./epistemic-exploration/index.js')],
  ['opd', () => import('./opd/index.js')],
  ['wdl-opd', () => import('./wdl-opd/index.js')],
  ['fedmkt', () => import('./fedmkt/index.js')],
  ['fedcollm', () => import('./fedcollm/index.js')],
  ['lada', () => import('./lada/index.js')],
  ['elstar', () => import('./elstar/index.js')],
  ['unifar', () => import('./unifar/index.js')],
  ['t-mkr', () => import('./t-mkr/index.js')],
  ['fair-moe', () => import('./fair-moe/index.js')],
  ['unpair-gr', () => import('./unpair-gr/index.js')],
  ['lasar', () => import('./lasar/index.js')],
  ['calir', () => import('./calir/index.js')],
  ['realign', () => import('./realign/index.js')],
  ['intent-anony', () => import('./intent-anony/index.js')],
  ['pre-route', () => import('./pre-route/index.js')],
  ['local', () => import('./local/index.js')],
  ['central', () => import('./central/index.js')],
  ['stats', () => import('./stats/index.js')],
]);

const methodsAmong = (plugins: readonly Plugin[]) => plugins.filter((plugin) => 'create' in plugin);

/** `own` holds the user's plugins, which take precedence. A job only ever names one; it never carries code. */
export const methodNames = (own: readonly Plugin[] = []) => [
  ...new Set([...builtIn.keys(), ...methodsAmong(own).map(({ name }) => name)]),
];

export async function findMethod(name: string, own: readonly Plugin[] = []): Promise<MethodDefinition> {
  const definition = methodsAmong(own).find((method) => method.name === name) ?? (await builtIn.get(name)?.())?.default;
  if (!definition)
    throw new SettingError(['method', 'name'], `"${name}" is not known. ${suggest(name, methodNames(own))}`);
  return definition;
}

function findVerifier(name: string, own: readonly Plugin[]): Verifier {
  const known = [...own.filter((plugin) => 'verify' in plugin), ...builtInVerifiers];
  const verifier = known.find((each) => each.name === name);
  if (!verifier)
    throw new SettingError(
      ['verifier'],
      `"${name}" is not known. ${suggest(
        name,
        known.map((each) => each.name),
      )}`,
    );
  return verifier;
}

/** The plugins' models that the job names. */
function findModels(job: Job, own: readonly Plugin[]): ModelDefinition[] {
  const known = own.filter((plugin) => 'build' in plugin);
  return [...modelsOf(job)].flatMap(([key, model]) => {
    if (model.name !== 'own') return [];
    const found = known.find(({ name }) => name === model.plugin);
    if (found) return [found];
    const names = [...BUILT_IN_MODELS.filter((name) => name !== 'own'), ...known.map(({ name }) => name)];
    const group = job.clients.groups?.findIndex(({ name }) => name === key) ?? -1;
    const path = group < 0 ? modelKey(key).split('.') : ['clients', 'groups', group, 'model'];
    throw new SettingError([...path, 'name'], `"${model.plugin}" is not known. ${suggest(model.plugin, names)}`);
  });
}

/** A job with every default filled in, and what it names. */
export interface CheckedJob {
  readonly job: Job;
  readonly definition: MethodDefinition;
  readonly verifier: Verifier;
  readonly ownModels: readonly ModelDefinition[];
  /** If the model is a ranking model. */
  readonly ranker?: RankerDefinition;
}

function checkGroups(job: Job, { name, mixesModels }: MethodDefinition): void {
  for (const [i, group] of job.clients.groups?.entries() ?? []) {
    const refuse = (problem: string) => new SettingError(['clients', 'groups', i], problem);
    if (!mixesModels) throw refuse(`"${name}" needs every client to have the same model.`);
    if (kindOf(group.model ?? job.model) !== domainOf(job))
      throw refuse('a job cannot mix language models with classifiers or ranking models.');
    if (group.model?.from && !isLanguage(group.model)) throw refuse("a group's classifier cannot start from a file.");
    if (job.clients.groups?.findIndex((other) => other.name.toLowerCase() === group.name.toLowerCase()) !== i)
      throw refuse(`two groups are named "${group.name}".`);
  }
}

const KINDS = { classifier: 'a classifier', language: 'a language model', ranking: 'a ranking model' };

function checkDomain(job: Job, { name, trains = 'classifier', model }: MethodDefinition): void {
  const domain = domainOf(job);
  const language = trainsLanguage(job);
  if (model && job.model.name !== model) throw new SettingError(['model'], `"${name}" needs the model "${model}".`);
  if (trains !== 'any' && trains !== domain) {
    const needs = trains === 'language' ? ': gpt, llama or pretrained' : `, not ${KINDS[domain]}`;
    throw new SettingError(['model'], `"${name}" needs ${KINDS[trains]}${needs}.`);
  }
  if (language && ![...modelsOf(job).values()].every(isLanguage))
    throw new SettingError(['model'], 'a job cannot mix language models with classifiers.');
  const textOnly = {
    models: job.models,
    'server.model': job.server.model,
    ...(domain === 'classifier' && {
      public: job.public,
      'server.data.generate': job.server.data?.generate,
      'data.generate': job.data.generate,
    }),
    'clients.groups': job.clients.groups?.some(({ data }) => data),
  };
  for (const [key, value] of Object.entries(language ? {} : textOnly))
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
function withNeeds(job: Job, { name, needs = {} }: MethodDefinition, options: Record<string, unknown>): Job {
  const needed = <T>(value: T | undefined, ...path: string[]): T => {
    if (value) return value;
    throw new SettingError(path, `"${name}" needs it.`);
  };
  if (needs.pool) needed(job.public, 'public');
  const keys = typeof needs.models === 'function' ? needs.models(options) : needs.models;
  return {
    ...job,
    models: keys?.length
      ? Object.fromEntries(keys.map((key) => [key, needed(job.models?.[key], 'models', key)]))
      : undefined,
    server: { ...job.server, model: needs.serverModel ? needed(job.server.model, 'server', 'model') : undefined },
  };
}

/** What the job writes under `train` wins, key by key. An optimiser of another name takes nothing from the method's. */
function withTraining(written: unknown, defaults: Readonly<Record<string, unknown>>): unknown {
  const { train = {}, ...rest } = written as { train?: Record<string, unknown> };
  const own = typeof train.optimizer === 'string' ? { name: train.optimizer } : train.optimizer;
  const usual = defaults.optimizer;
  const merges = isRecord(own) && isRecord(usual) && (own.name ?? usual.name) === usual.name;
  return { ...rest, train: { ...defaults, ...train, ...(merges && { optimizer: { ...usual, ...own } }) } };
}

/** A method that is made for one model lends that its name. */
function withModel(written: unknown, name: string | undefined): unknown {
  const { model = {} } = written as { model?: unknown };
  return name && isRecord(model) ? { ...(written as object), model: { name, ...model } } : written;
}

export async function checkJob(draft: unknown, own: readonly Plugin[] = []): Promise<CheckedJob> {
  const anyTraining = { train: z.looseObject({}).optional() };
  const anyModel = { model: z.unknown().optional() };
  const { name, ...given } = parseSettings(jobSchema.extend({ ...anyTraining, ...anyModel }), draft).method;
  const definition = await findMethod(name, own);
  const written = withModel(draft, definition.model);
  const { model } = parseSettings(jobSchema.extend(anyTraining), written);
  const ranker = isRanking(model) ? await (await import('./ranking/zoo.js')).findRanker(model) : undefined;
  const options = parseSettings(definition.options, given, ['method']);
  const whole = parseSettings(
    jobSchema,
    withTraining(written, definition.training?.(options) ?? ranker?.training ?? {}),
  );
  const ownModels = findModels(whole, own);
  checkGroups(whole, definition);
  checkDomain(whole, definition);
  if (ranker?.exclusive && definition.model !== model.name)
    throw new SettingError(
      ['method'],
      `only "${model.name}" can train this model. For a central run, set clients.count to 1.`,
    );
  if (definition.analytic && whole.privacy.dp)
    throw new SettingError(
      ['privacy', 'dp'],
      'sites then withhold their statistics, which is all that this job asks for.',
    );
  const job = { ...withNeeds(whole, definition, options), ...(definition.analytic && { rounds: 1 }) };
  // A split by column has as many clients as the data says.
  if (job.data.partition.name !== 'column' || job.clients.count) checkProtections(job);
  return {
    definition,
    ownModels,
    ranker,
    verifier: findVerifier(job.verifier, own),
    job: { ...job, method: { name, ...options } },
  };
}
