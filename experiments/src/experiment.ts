// The experiments in this folder are files for `covey experiment`, with three more keys. `dataset` names a published
// data set, whose folder `$data` stands for, `probe` a measurement to take, and `leakage` audits each FedPDM run.
import { readdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import * as z from 'zod';
import { inputError } from '../../shared/errors.js';
import { mean } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { parseSettings } from '../../shared/settings.js';
import { suggestName } from '../../shared/suggest.js';
import type { YamlMapping } from '../../shared/yaml.js';
import { experimentSchema, readExperimentFile } from '../../simulations/experiments/experiment-file.js';
import { readOrCompute } from '../../simulations/experiments/json-cache.js';
import {
  mergeJob,
  mergeSettings,
  type PlannedRun,
  substituteFolders,
  type TrialMeasurement,
  type TrialSetup,
} from '../../simulations/experiments/plan.js';
import { type Probe, probeSchema, runProbe } from './probes.js';
import type { ProblemScores } from './problem-scores.js';
import { resolveTrialJob, verifierPluginPaths } from './verifiers/index.js';

/** A name from the experiments folder, or the path of a YAML file. */
export async function loadExperiment(name: string) {
  const known = (await readdir(packagePath('experiments'))).flatMap((file) => /^(.*)\.yaml$/.exec(file)?.[1] ?? []);
  if (!name.endsWith('.yaml') && !known.includes(name))
    throw inputError(`There is no experiment "${name}". ${suggestName(name, known)}`);
  const path = name.endsWith('.yaml') ? name : packagePath('experiments', `${name}.yaml`);
  return readExperimentFile(path, experimentSchema.extend({ leakage: z.boolean().default(false) }));
}

export function parseTrialSettings(settings: readonly YamlMapping[]) {
  const { dataset, probe, ...job } = mergeSettings(settings).dataset ? mergeSettings(settings) : mergeJob(settings);
  return {
    dataset: dataset === undefined ? undefined : String(dataset),
    probe: probe ? parseSettings(probeSchema, probe, ['probe']) : undefined,
    job,
  };
}

async function runCachedProbe({ job, folder, dataset }: PlannedRun, probe: Probe): Promise<TrialMeasurement> {
  const cachePath = join(folder, `probe-${sha256Sync(JSON.stringify(probe)).slice(0, 8)}.json`);
  const probeWithFolders = substituteFolders(probe, () => resolve(dataset?.path ?? ''));
  const values: Record<string, number | readonly number[]> = await readOrCompute(cachePath, () =>
    runProbe(probeWithFolders, job, folder),
  );
  return {
    metrics: mapValues(values, (value) => (Array.isArray(value) ? mean(value) : (value as number))),
    problemScores: pickBy(values, Array.isArray) as ProblemScores,
  };
}

interface SetupOptions {
  readonly leakage: boolean;
  /** Returns the data set's path. */
  prepareDataset(name: string): Promise<string>;
}

export async function setUpTrial(settings: readonly YamlMapping[], options: SetupOptions): Promise<TrialSetup> {
  const { dataset, probe, job } = parseTrialSettings(settings);
  return {
    job,
    plugins: verifierPluginPaths(job),
    dataset: dataset === undefined ? undefined : { name: dataset, path: await options.prepareDataset(dataset) },
    leakage: options.leakage && (await resolveTrialJob(job)).definition.name === 'fedpdm',
    skipsTraining: probe && !probe.trained,
    measure: probe && ((run) => runCachedProbe(run, probe)),
  };
}
