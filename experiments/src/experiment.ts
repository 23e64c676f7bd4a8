import { readdir, readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import * as z from 'zod';
import { setIn } from '../../jobs/node/job-file.js';
import { inputError } from '../../shared/errors.js';
import { packagePath } from '../../shared/node/files.js';
import { parseSettings } from '../../shared/settings.js';
import { suggestName } from '../../shared/suggest.js';
import { type Probe, probeSchema } from './probes.js';

/**
 * Dotted job keys and their values, as for `--set`. `dataset` names one of the experiments' data sets, and `probe` a
 * measurement to take. A value that begins with `$data` stands for that data set's folder, and `$name` for the run
 * folder of one of `starts`.
 */
const overridesSchema = z.record(z.string(), z.unknown());

const experimentSchema = z.strictObject({
  title: z.string(),
  seeds: z.array(z.int()).min(1),
  /** The metrics in the table. The first is also plotted. */
  metrics: z.array(z.string()).min(1).default(['accuracy']),
  leakage: z.boolean().default(false),
  /** Jobs that run once for each seed, to make the models that trials start from. They do not inherit from `job`. */
  starts: z.record(z.string().regex(/^[\w-]+$/), overridesSchema).default({}),
  job: overridesSchema,
  /** The conditions, such as data sets, under which every arm runs. */
  cells: z.record(z.string(), overridesSchema).default({ all: {} }),
  /** The alternatives that are compared, such as methods. */
  arms: z.record(z.string(), overridesSchema),
  /** Pairs of arms whose difference is reported. By default, the first arm is paired with each of the others. */
  compare: z.array(z.tuple([z.string(), z.string()])).optional(),
});

export type Experiment = z.output<typeof experimentSchema>;

export interface TrialSpec {
  readonly dataset?: string;
  readonly probe?: Probe;
  readonly job: Record<string, unknown>;
}

export interface Trial extends TrialSpec {
  readonly cell: string;
  readonly arm: string;
  readonly seed: number;
}

/** A name from the experiments folder, or the path of a YAML file. */
export async function loadExperiment(name: string): Promise<Experiment> {
  const known = (await readdir(packagePath('experiments'))).flatMap((file) => /^(.*)\.yaml$/.exec(file)?.[1] ?? []);
  if (!name.endsWith('.yaml') && !known.includes(name))
    throw inputError(`There is no experiment "${name}". ${suggestName(name, known)}`);
  const text = await readFile(name.endsWith('.yaml') ? name : packagePath('experiments', `${name}.yaml`), 'utf8');
  const experiment = parseSettings(experimentSchema, parse(text, { merge: true }));
  const arms = Object.keys(experiment.arms);
  const unknownArm = experiment.compare?.flat().find((arm) => !arms.includes(arm));
  if (unknownArm !== undefined)
    throw inputError(`compare: there is no arm "${unknownArm}". ${suggestName(unknownArm, arms)}`);
  return experiment;
}

export function listComparisons({ arms, compare }: Experiment): [arm: string, rival: string][] {
  const [first, ...others] = Object.keys(arms);
  return compare ?? others.map((other) => [first, other]);
}

/** Later settings win. */
export function mergeTrialSpec(...settings: z.output<typeof overridesSchema>[]): TrialSpec {
  const { dataset, probe, ...job } = settings
    .flatMap(Object.entries)
    .reduce((keys, [key, value]) => setIn(keys, key.split('.'), value), {} as TrialSpec['job']);
  return {
    dataset: dataset === undefined ? undefined : String(dataset),
    probe: probe ? parseSettings(probeSchema, probe, ['probe']) : undefined,
    job,
  };
}

/** Lists the trials seed by seed, so that an experiment which is stopped early has complete comparisons. */
export function expandTrials({ seeds, job, cells, arms }: Experiment): Trial[] {
  return seeds.flatMap((seed) =>
    Object.keys(cells).flatMap((cell) =>
      Object.keys(arms).map((arm) => ({ cell, arm, seed, ...mergeTrialSpec(job, cells[cell], arms[arm], { seed }) })),
    ),
  );
}

/** The job with each `$name` replaced. */
export const substituteFolders = (job: TrialSpec['job'], resolveFolder: (name: string) => string): TrialSpec['job'] =>
  JSON.parse(JSON.stringify(job), (_, value) =>
    typeof value === 'string' ? value.replace(/^\$([\w-]+)/, (_all, name) => resolveFolder(name)) : value,
  );
