import { basename, dirname, extname, resolve } from 'node:path';
import * as z from 'zod';
import { readInputText } from '../../datasets/node/files.js';
import { readJobFile } from '../../jobs/node/job-file.js';
import { inputError } from '../../shared/errors.js';
import { isRecord, mapValues } from '../../shared/objects.js';
import { parseSettings, SettingError } from '../../shared/settings.js';
import { parseYaml, type YamlMapping } from '../../shared/yaml.js';
import { type Design, expandDesign, gridSchema } from './design.js';

/** Dotted job keys and their values, as for `--set`. With nothing after its name, an arm is the job as it stands. */
const settingsSchema = z.preprocess((value) => value ?? {}, z.looseObject({}));
const armSchema = z.preprocess((value) => value ?? {}, z.looseObject({ grid: gridSchema.optional() }));

export const experimentSchema = z.strictObject({
  title: z.string().optional(),
  seeds: z
    .array(z.int())
    .min(1)
    .refine((seeds) => new Set(seeds).size === seeds.length, 'a seed is there twice, and would count twice.')
    .default([1, 2, 3]),
  /** By default, the one that the runs are judged by. */
  metrics: z.array(z.string()).min(1).optional(),
  /** Jobs that run once for each seed, to make the models that trials start from. They do not inherit from `job`. */
  starts: z.record(z.string().regex(/^[\w-]+$/), settingsSchema).default({}),
  /** What every trial has in common, or the path of a job file. */
  job: z.union([z.string(), settingsSchema], "it must be a set of keys, or a job file's path.").default({}),
  /** The conditions, such as data sets, under which every arm runs. */
  cells: z.record(z.string(), settingsSchema).default({}),
  /** The alternatives that are compared, such as methods. */
  arms: z.record(z.string(), armSchema).default({}),
  grid: gridSchema.default({}),
  /** Pairs of arms whose difference is reported. By default, the first arm is paired with each of the others. */
  compare: z.array(z.tuple([z.string(), z.string()], 'it must be a pair of arms, as in compare: [[a, b]].')).optional(),
});

type WrittenExperiment = z.output<typeof experimentSchema>;

export interface Experiment extends Design, Pick<WrittenExperiment, 'seeds' | 'metrics'> {
  /** The file's. Paths in the settings are relative to its folder. */
  readonly path: string;
  /** The file's name, without its extension. */
  readonly name: string;
  readonly title: string;
  readonly starts: Readonly<Record<string, YamlMapping>>;
  readonly job: YamlMapping;
}

/** A job file's paths are relative to its own folder, so they are made absolute. */
async function readBaseJob(job: WrittenExperiment['job'], folder: string): Promise<YamlMapping> {
  if (typeof job !== 'string') return job;
  return (await readJobFile(resolve(folder, job), [], 'deployment')).written;
}

/** `schema` may add keys to the file. They are returned in `written`. */
export async function readExperimentFile<Written extends WrittenExperiment>(
  path: string,
  schema: z.ZodType<Written>,
): Promise<Experiment & { readonly written: Written }> {
  const { value, lineOf } = parseYaml(await readInputText(path), (line) => `${path}, line ${line}`, { merge: true });
  if (!isRecord(value)) throw inputError(`${path}: an experiment is a set of keys, such as "job", "arms" and "seeds".`);
  try {
    // Further down, a null takes a key out of the job.
    const written = parseSettings(
      schema,
      mapValues(value, (each) => each ?? undefined),
    );
    const name = basename(path, extname(path));
    const { title = name, seeds, metrics, starts } = written;
    const job = await readBaseJob(written.job, dirname(path));
    return { path, name, title, seeds, metrics, starts, job, ...expandDesign(written), written };
  } catch (error) {
    if (!(error instanceof SettingError)) throw error;
    const line = lineOf(error.path);
    throw inputError(`${path}${line ? `, line ${line}` : ''}: ${error.message}`);
  }
}
