import type { DataSchema } from '../datasets/schema.js';
import { buildModel } from '../models/zoo.js';
import { parseSettings, SettingError } from '../shared/settings.js';
import { suggest } from '../shared/suggest.js';
import type { Method, MethodDefinition, Setup } from './contract.js';
import { cohortRules, type Job, jobSchema } from './job.js';

/** Each is loaded when a job names it, so an app carries only what it runs. */
const builtIn = new Map<string, () => Promise<{ default: MethodDefinition }>>([
  ['fedavg', () => import('./fedavg/index.js')],
  ['fedprox', () => import('./fedprox/index.js')],
  ['fedavgm', () => import('./fedavgm/index.js')],
  ['fedadam', () => import('./fedadam/index.js')],
  ['fedyogi', () => import('./fedyogi/index.js')],
  ['scaffold', () => import('./scaffold/index.js')],
  ['fedper', () => import('./fedper/index.js')],
  ['lg-fedavg', () => import('./lg-fedavg/index.js')],
  ['fedbn', () => import('./fedbn/index.js')],
  ['fedcg', () => import('./fedcg/index.js')],
  ['fedpdm', () => import('./fedpdm/index.js')],
  ['local', () => import('./local/index.js')],
  ['central', () => import('./central/index.js')],
]);

/** `own` holds the user's methods, which take precedence. A job only ever names a method; it never carries code. */
export const methodNames = (own: readonly MethodDefinition[] = []) => [
  ...new Set([...builtIn.keys(), ...own.map(({ name }) => name)]),
];

export async function findMethod(name: string, own: readonly MethodDefinition[] = []): Promise<MethodDefinition> {
  const definition = own.find((method) => method.name === name) ?? (await builtIn.get(name)?.())?.default;
  if (!definition)
    throw new SettingError(['method', 'name'], `"${name}" is not known. ${suggest(name, methodNames(own))}`);
  return definition;
}

/** A job with every default filled in, and the method that it names. */
export interface CheckedJob {
  readonly job: Job;
  readonly definition: MethodDefinition;
}

export async function checkJob(written: unknown, own?: readonly MethodDefinition[]): Promise<CheckedJob> {
  const job = parseSettings(jobSchema, written);
  const { name, ...options } = job.method;
  const definition = await findMethod(name, own);
  for (const [i, group] of job.clients.groups?.entries() ?? []) {
    const refuse = (problem: string) => new SettingError(['clients', 'groups', i], problem);
    if (!definition.mixesModels) throw refuse(`"${name}" needs every client to have the same model.`);
    if (group.model.from) throw refuse("a group's model cannot start from a file.");
    if (job.clients.groups?.findIndex((other) => other.name === group.name) !== i)
      throw refuse(`two groups are named "${group.name}".`);
  }
  // A split by column has as many clients as the data says.
  if (job.data.partition.name !== 'column' || job.clients.count) cohortRules(job);
  return { definition, job: { ...job, method: { name, ...parseSettings(definition.options, options, ['method']) } } };
}

export interface Instance extends Setup {
  readonly method: Method;
}

export function instantiate({ job, definition }: CheckedJob, schema: DataSchema): Instance {
  const { name: _, ...options } = job.method;
  const groups = new Map(job.clients.groups?.map((group) => [group.name, buildModel(group.model, schema)]));
  const setup = { job, options, schema, groups, model: buildModel(job.model, schema) };
  return { ...setup, method: definition.create(setup) };
}
