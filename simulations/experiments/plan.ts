import { readdir, readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { z } from 'zod';
import { inputError } from '../../shared/errors.js';
import { packagePath } from '../../shared/node/files.js';
import { parseSettings } from '../../shared/settings.js';
import { suggest } from '../../shared/suggest.js';
import { setIn } from '../job-file.js';

/** Dotted job keys and their values, as for `--set`. `dataset` names one of the experiments' data sets. */
const overrides = z.record(z.string(), z.unknown());

const experimentSchema = z.strictObject({
  title: z.string(),
  seeds: z.array(z.int()).min(1),
  metrics: z.array(z.string()).min(1).default(['accuracy']),
  leakage: z.boolean().default(false),
  job: overrides,
  /** Settings in which the arms are compared. */
  cells: z.record(z.string(), overrides).default({ all: {} }),
  arms: z.record(z.string(), overrides),
});

export type Experiment = z.output<typeof experimentSchema>;

export interface Trial {
  readonly cell: string;
  readonly arm: string;
  readonly seed: number;
  readonly dataset: string;
  readonly job: Record<string, unknown>;
}

/** A name from the experiments folder, or the path of a YAML file. */
export async function loadExperiment(name: string): Promise<Experiment> {
  const known = (await readdir(packagePath('experiments'))).map((file) => file.replace(/\.yaml$/, ''));
  if (!name.endsWith('.yaml') && !known.includes(name))
    throw inputError(`There is no experiment "${name}". ${suggest(name, known)}`);
  const text = await readFile(name.endsWith('.yaml') ? name : packagePath('experiments', `${name}.yaml`), 'utf8');
  return parseSettings(experimentSchema, parse(text, { merge: true }));
}

/** Seed by seed, so that an experiment which is stopped early has whole comparisons. */
export function trialsOf({ seeds, job: base, cells, arms }: Experiment): Trial[] {
  return seeds.flatMap((seed) =>
    Object.keys(cells).flatMap((cell) =>
      Object.keys(arms).map((arm) => {
        const settings = [base, cells[cell], arms[arm], { seed }].flatMap(Object.entries);
        const { dataset, ...job } = settings.reduce(
          (keys, [key, value]) => setIn(keys, key.split('.'), value),
          {} as Trial['job'],
        );
        return { cell, arm, seed, dataset: String(dataset), job };
      }),
    ),
  );
}
