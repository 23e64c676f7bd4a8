import { conform } from '../datasets/encoding.js';
import { rankingExamples } from '../datasets/ranking/holdings.js';
import type { AnyRows } from '../datasets/rows.js';
import type { DataSchema } from '../datasets/schema.js';
import type { Checkpoint } from '../models/language/checkpoint.js';
import { buildLanguageModel, type LanguageModel } from '../models/language/model.js';
import { isLanguage } from '../models/language/options.js';
import { buildModel } from '../models/zoo.js';
import { mapValues } from '../shared/records.js';
import { SettingError } from '../shared/settings.js';
import { Budget } from './aggregation/budget.js';
import { checkProtections, checkRoutes } from './aggregation/checks.js';
import { Route } from './aggregation/route.js';
import type { Domain, Method, Setup } from './contract.js';
import { modelKey, modelsOf, NAMED, SERVERS, splitFor } from './job.js';
import { isRanking } from './ranking/options.js';
import type { RankerDefinition, Supplies } from './ranking/ranker.js';
import { buildRanker } from './ranking/zoo.js';
import type { CheckedJob } from './registry.js';

/** A method, built for one run. */
export interface Instance extends Setup<unknown, Domain> {
  readonly method: Method<unknown, unknown, Domain>;
  /** By task. */
  readonly routes: ReadonlyMap<string, Route>;
  /** If the job has differential privacy. */
  readonly budget?: Budget;
}

/** For the language models that start from one, under the names that `modelsOf` gives. */
export type Checkpoints = ReadonlyMap<string, Checkpoint>;

export function instantiate(
  { job, definition, verifier, ownModels, ranker }: CheckedJob,
  schema: Domain['schema'],
  { checkpoints, pool, supplies }: { checkpoints?: Checkpoints; pool?: Setup['pool']; supplies?: Supplies } = {},
): Instance {
  const { name: _, ...options } = job.method;
  if ('classes' in schema && schema.classes.length === 0 && !schema.target && !definition.analytic)
    throw new SettingError(['data', 'label'], 'a job needs one to train on.');
  const models = new Map(
    [...modelsOf(job)].map(([name, each]) => [
      name,
      isLanguage(each)
        ? buildLanguageModel(each, checkpoints?.get(name))
        : isRanking(each)
          ? buildRanker(ranker as RankerDefinition, each, supplies as Supplies)
          : buildModel(each, schema as DataSchema, ownModels),
    ]),
  );
  for (const [name, each] of definition.trains === 'language' ? models : [])
    if (each.kind === 'language' && each.decoder.architecture.rewards && name !== `${NAMED}reward`)
      throw new SettingError(
        modelKey(name).split('.'),
        `"${definition.name}" cannot use a reward model here. "fedavg" trains one.`,
      );
  const [model] = models.values();
  const groups = new Map(job.clients.groups?.map(({ name }) => [name, models.get(name) ?? model]));
  const further = {
    serverModel: models.get(SERVERS) as LanguageModel | undefined,
    models: mapValues(job.models ?? {}, (_, name) => models.get(NAMED + name) as LanguageModel),
    pool: definition.needs?.pool ? pool : undefined,
  };
  const setup = { job, options, schema, groups, model, verifier, ...further };
  const method = definition.create(setup);
  const routes = method.tasks.map((task) => new Route(job, task));
  checkProtections(job);
  if (!definition.analytic) checkRoutes(job, routes);
  const budget = job.privacy.dp && new Budget(job, job.privacy.dp, routes.filter(({ mechanism }) => mechanism).length);
  return { ...setup, method, budget, routes: new Map(routes.map((route) => [route.task.name, route])) };
}

export const modelOf = <D extends Domain>({ groups, model }: Setup<unknown, D>, group?: string): D['model'] =>
  groups.get(group ?? '') ?? model;

/** Rows in the run's terms. Throws unless each of `models` can take them. */
export function examplesOf(
  { job, schema, method }: Instance,
  rows: AnyRows,
  models: Iterable<Domain['model']>,
): Domain['data'] {
  const examples =
    rows.kind === 'language'
      ? { size: rows.records.length, records: rows.records, labels: rows.labels }
      : rows.kind === 'ranking'
        ? rankingExamples(splitFor(job, rows), job.evaluate.on === 'validation')
        : conform(rows, schema as DataSchema);
  for (const model of models) method.checkData?.(examples, model);
  return examples;
}
