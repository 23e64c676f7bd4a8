// Turns each trial into a job that is ready to run. Every job is checked before the first one starts.
import { dirname, join, resolve } from 'node:path';
import { refuseToRun } from '../../domains/external/refusal.js';
import { isExternalModel } from '../../domains/job-models.js';
import type { Metrics } from '../../federation/contract.js';
import { DEFAULT_JOB } from '../../jobs/default-job.js';
import { applyOverrides, needsEmbeddedData, resolvePaths, setIn } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import type { BackendName } from '../../kernels/backend.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import { withoutNulls, type YamlMapping } from '../../shared/yaml.js';
import { describeTrial, listTrials, type TrialKey } from './design.js';
import type { Experiment } from './experiment-file.js';
import { createRunNamer } from './run-names.js';

/** What is measured of a trial beside its run's own metrics. */
export interface TrialMeasurement {
  readonly metrics: Metrics;
  /** By metric, its value on each test problem. */
  readonly problemScores?: Readonly<Record<string, readonly number[]>>;
}

/** What a trial's settings stand for. A job file's keys give only `job`. The rest is for a program that adds keys of its own. */
export interface TrialSetup {
  readonly job: YamlMapping;
  /** Plugins that come with that program, and so are no part of a run's name. */
  readonly plugins?: readonly string[];
  /** It stands for `$data`, and is the job's data if that has no path. */
  readonly dataset?: { readonly name: string; readonly path: string };
  /** As for `simulate`. */
  readonly leakage?: boolean;
  /** Whether the job only describes what to measure. */
  readonly skipsTraining?: boolean;
  measure?(run: PlannedRun): Promise<TrialMeasurement>;
}

export interface PlanOptions {
  readonly out: string;
  readonly backend: BackendName;
  readonly plugins?: readonly string[];
  /** `KEY=VALUE` for every trial, over all that the file says. Paths are relative to the working directory. */
  readonly overrides?: readonly string[];
  setUpTrial?(settings: readonly YamlMapping[]): Promise<TrialSetup>;
}

export interface PlannedRun extends TrialSetup {
  readonly name: string;
  readonly folder: string;
  /** For messages and trackers. */
  readonly label: string;
  readonly plugins: readonly string[];
  /** The runs that make the models that this one starts from. */
  readonly prerequisites: readonly PlannedRun[];
}

export interface PlannedTrial extends TrialKey {
  readonly run: PlannedRun;
}

/** Later settings win, and a null takes a key out. */
export const mergeSettings = (settings: readonly YamlMapping[]): YamlMapping =>
  withoutNulls(settings.flatMap(Object.entries).reduce((job, [key, value]) => setIn(job, key.split('.'), value), {}));

/** As in `covey simulate`, a job that names no data builds on the default job. */
export function mergeJob(settings: readonly YamlMapping[], overrides: readonly string[] = []): YamlMapping {
  const usesDefaultJob = needsEmbeddedData(applyOverrides(mergeSettings(settings), overrides));
  return mergeSettings(usesDefaultJob ? [DEFAULT_JOB, ...settings] : settings);
}

const PLACEHOLDER = /^\$([\w-]+)/;

/** Replaces `$name` at the start of any text in `settings`. */
export const substituteFolders = <Settings>(settings: Settings, resolveFolder: (name: string) => string): Settings =>
  JSON.parse(JSON.stringify(settings), (_, value) =>
    typeof value === 'string' ? value.replace(PLACEHOLDER, (_all, name) => resolveFolder(name)) : value,
  );

/** The job with its placeholders filled in, and the starts that those name. */
function fillPlaceholders({ job, dataset }: TrialSetup, starts: ReadonlyMap<string, PlannedRun>) {
  const prerequisites: PlannedRun[] = [];
  const filledJob = substituteFolders(job, (name) => {
    if (name === 'data' && dataset) return resolve(dataset.path);
    const start = starts.get(name);
    if (!start)
      throw inputError(`$${name} names none of the earlier "starts". ${suggestName(name, [...starts.keys()])}`);
    prerequisites.push(start);
    return resolve(start.folder);
  });
  return { filledJob, prerequisites };
}

export async function planTrials(experiment: Experiment, options: PlanOptions): Promise<PlannedTrial[]> {
  const { out, backend, plugins: userPlugins = [], overrides = [] } = options;
  const nameRun = await createRunNamer(userPlugins, out);
  const loadedUserPlugins = await loadPlugins(userPlugins);

  async function planRun(
    label: string,
    settings: readonly YamlMapping[],
    assignments: readonly string[],
    starts: ReadonlyMap<string, PlannedRun>,
  ): Promise<PlannedRun> {
    const setup: TrialSetup = (await options.setUpTrial?.(settings)) ?? { job: mergeJob(settings, assignments) };
    const { dataset, plugins: ownPlugins = [] } = setup;
    const located = resolvePaths(setup.job, dirname(experiment.path), (text) => PLACEHOLDER.test(text));
    const written = applyOverrides(located, assignments);
    const { filledJob, prerequisites } = fillPlaceholders({ job: written, dataset }, starts);
    const { job } = await resolveWrittenJob(written, [...loadedUserPlugins, ...(await loadPlugins(ownPlugins))]);
    if (isExternalModel(job.model)) refuseToRun();
    const dependencies = [...prerequisites.map(({ name }) => name), ...(backend === 'cpu' ? [] : [backend])];
    const name = await nameRun({ job, dataset: dataset?.name, dependencies });
    return {
      ...setup,
      job: dataset && !job.data.path ? setIn(filledJob, ['data', 'path'], dataset.path) : filledJob,
      name,
      label,
      folder: join(out, 'trials', name),
      plugins: [...userPlugins, ...ownPlugins],
      prerequisites,
    };
  }

  const planOrExplain: typeof planRun = (label, ...rest) =>
    planRun(label, ...rest).catch((error) => {
      if (!(error instanceof CoveyError)) throw error;
      throw new CoveyError(error.code, `${experiment.path}, in the job of "${label}": ${error.message}`);
    });

  if (overrides.some((text) => text.startsWith('seed=')))
    throw inputError(`--set seed: list seeds under "seeds" in ${experiment.path}.`);
  const startsBySeed = new Map<number, Map<string, PlannedRun>>();
  for (const seed of experiment.seeds) {
    const starts = new Map<string, PlannedRun>();
    for (const [name, settings] of Object.entries(experiment.starts))
      starts.set(
        name,
        await planOrExplain(`start ${name}, seed ${settings.seed ?? seed}`, [{ seed }, settings], [], starts),
      );
    startsBySeed.set(seed, starts);
  }
  const trials: PlannedTrial[] = [];
  for (const { settings, ...key } of listTrials(experiment)) {
    const starts = startsBySeed.get(key.seed) as Map<string, PlannedRun>;
    trials.push({ ...key, run: await planOrExplain(describeTrial(experiment, key), settings, overrides, starts) });
  }
  return trials;
}
