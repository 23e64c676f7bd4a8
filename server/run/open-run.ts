import type { ImportHost } from '../../domains/node/adapter.js';
import { sumTotals } from '../../federation/history.js';
import { type Job, omitPaths } from '../../federation/job.js';
import type { ResolvedJob } from '../../jobs/resolve.js';
import type { BackendName } from '../../kernels/backend.js';
import type { Engine } from '../../kernels/engine.js';
import {
  type ComputeOptions,
  checkComputeOptions,
  type EngineOptions,
  type EngineSettings,
} from '../../kernels/engine-settings.js';
import { listEngineWarnings } from '../../kernels/engine-warnings.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import type { DisposerStack } from '../../shared/async/disposer-stack.js';
import { secureRandomHex } from '../../shared/digest.js';
import { type Clock, systemClock } from '../clock.js';
import type { ServerEvent } from '../events.js';
import { appendMetrics } from '../monitoring/output-files.js';
import {
  getEngineRecord,
  isRunFolder,
  openRunFolder,
  openTransientRunFolder,
  type RunFolder,
} from '../storage/run-folder.js';
import type { LeaderTerm, RunRecord, RunStorage, RunStore } from '../storage/store-interfaces.js';
import { RunTracking, type TrackerOptions } from '../trackers/run-tracking.js';
import { checkSameJob, findMismatch, matchStoredDefaults } from './check-same-job.js';
import { DefaultsFallback } from './defaults-fallback.js';
import { type RunInputs, readRunInputs, type SimulationInputs } from './inputs.js';
import { Run, type RunSettings, type StoredProgress } from './run.js';

const DEFAULT_HEARTBEAT_MS = 5000;
/** A site that has missed more restarts than this takes them for a restore. */
const MAX_START_IDS = 100;
const FIRST_DEFAULTS_WARNING =
  'This run keeps the defaults of release 0.1.0, which it began with. To get the revised ones, start a new run with defaults: 2.';

export interface RunOptions extends ComputeOptions, Pick<RunSettings, 'queue'> {
  /** Its paths are used as they stand. */
  readonly job: ResolvedJob;
  /** The run folder. If it holds rounds of the same job, the run goes on from them. */
  readonly out: string;
  readonly heartbeatMs?: number;
  readonly maxSpoolBytes?: number;
  readonly simulation?: SimulationInputs;
  /** The shared storage that holds the run in place of its folder, for a server with standbys. */
  readonly term?: LeaderTerm;
  /** The run's name in that storage. */
  readonly storedAs?: string;
  /** Keeps the run's records and blobs here, and leaves the folder unlocked and unsynced. */
  readonly memoryStorage?: RunStorage;
  readonly clock?: Clock;
  readonly trackers?: TrackerOptions;
  /** The settings of a new run's engine, where the user chose none. By default it has this machine to itself. */
  chooseEngineDefaults?(inputs: RunInputs): EngineSettings;
  /** Replaces the default engine, which runs on a thread of its own. */
  openEngine?(options: EngineOptions): Promise<Engine>;
  onEvent?(event: ServerEvent): void;
}

function lockRunFolder({ out, term, storedAs = '', memoryStorage }: RunOptions, disposers: DisposerStack): RunFolder {
  const folder = memoryStorage ? openTransientRunFolder(out, memoryStorage) : openRunFolder(out, term?.run(storedAs));
  disposers.add(() => folder.close());
  return folder;
}

/** The job with the defaults that its stored rounds began with. */
async function chooseDefaults(store: RunStore, job: ResolvedJob): Promise<ResolvedJob> {
  const record = job.withFirstDefaults && (await store.run());
  const hasBegun = record && !record.isDiscarded && ((await store.checkpoint()) ?? (await store.openRound()));
  return hasBegun ? matchStoredDefaults(record.job as Job, job) : job;
}

/** Finds what the run goes on from. Throws if the store holds progress of a different job. */
async function readStoredRun(
  store: RunStore,
  inputs: RunInputs,
  options: RunOptions,
): Promise<{ resumed?: RunRecord; stored: StoredProgress }> {
  const [record, checkpoint, openRound] = [await store.run(), await store.checkpoint(), await store.openRound()];
  if (record && !record.isDiscarded && (checkpoint || openRound)) {
    await checkSameJob(record, checkpoint?.round ?? 0, inputs, options);
    const totals = checkpoint?.totals ?? sumTotals(await store.history());
    return { resumed: record, stored: { checkpoint, openRound, members: await store.members(), totals } };
  }
  // With no committed round and no stored sum there is nothing to lose, so any job may start here. But sites may have
  // charged a private run to their budgets already, and would charge a new id again.
  const keepsId = record && inputs.resolved.job.privacy.dp && !(await findMismatch(record, inputs).catch(() => true));
  return { resumed: keepsId ? record : undefined, stored: { members: [], totals: sumTotals([]) } };
}

/**
 * Locks the folder, reads the job's inputs, checks them against any stored run, and opens the engine. No stored record
 * changes until `startRun`. Whatever must be closed is added to `disposers`.
 */
export async function openRun(options: RunOptions, disposers: DisposerStack): Promise<Run> {
  const { out, simulation, maxSpoolBytes, threads, memory } = options;
  const { backend = 'auto', heartbeatMs = DEFAULT_HEARTBEAT_MS, clock = systemClock } = options;
  const createEngine = options.openEngine ?? openEngine;
  const tracking = options.trackers && new RunTracking(options.trackers);
  const emit = (event: ServerEvent) => {
    if (event.event === 'round') {
      appendMetrics(out, event);
      tracking?.add(event);
    }
    options.onEvent?.(event);
  };

  checkComputeOptions(options);

  // Locking creates the folder, so a new one is locked only after the inputs: a bad job then leaves nothing behind.
  const existingFolder = isRunFolder(out) ? lockRunFolder(options, disposers) : undefined;
  const host: ImportHost = {
    onTransfer: emit,
    openEngine(model) {
      if (model) emit({ event: 'pretraining', model });
      // Runs share what is pretrained, so its bits must not depend on one run's threads or budget.
      return createEngine({ backend });
    },
  };
  let inputs = await readRunInputs(options.job, simulation, host);
  const folder = existingFolder ?? lockRunFolder(options, disposers);

  await folder.verify();
  const job = await chooseDefaults(folder.store, options.job);
  if (job !== options.job) inputs = await readRunInputs(job, simulation, host);
  const { resumed, stored } = await readStoredRun(folder.store, inputs, options);
  if (resumed?.date && resumed.date !== inputs.date)
    inputs = await readRunInputs(job, simulation, { ...host, date: resumed.date });
  const recorded = resumed && getEngineRecord(resumed);
  const f16 = inputs.resolved.job.arithmetic === 'f16';
  const engine = await createEngine({
    backend: backend === 'auto' && resumed ? resumed.backend : backend,
    threads,
    memory,
    f16,
    defaults: recorded ?? options.chooseEngineDefaults?.(inputs),
  });
  disposers.add(() => engine.close());
  inputs.memoryNeed?.check(engine.settings.memoryBytes);
  const record = {
    id: resumed?.id ?? secureRandomHex(16),
    job: omitPaths(inputs.resolved.job),
    methodVersion: inputs.resolved.definition.version,
    inputs: inputs.digests,
    backend: engine.info.name as BackendName,
    engine: engine.settings,
    date: inputs.date,
    // Only the privacy ledgers of sites need these.
    startIds:
      inputs.resolved.job.privacy.dp && [...(resumed?.startIds ?? []), secureRandomHex(8)].slice(-MAX_START_IDS),
  };
  const warnings = [
    ...listEngineWarnings(engine, { f16, recorded }),
    ...(job === options.job ? [] : [FIRST_DEFAULTS_WARNING]),
  ];
  const fallbackJob = resumed || simulation ? undefined : job.withFirstDefaults;
  const defaultsFallback =
    fallbackJob && new DefaultsFallback(inputs, () => readRunInputs(fallbackJob, undefined, host));
  const settings = {
    heartbeatMs,
    maxSpoolBytes,
    simulation,
    warnings,
    defaultsFallback,
    tracking,
    queue: options.queue,
  };
  const run = new Run(record, inputs, stored, settings, { folder, engine, clock, emit });
  disposers.add(() => run.spool.remove());
  return run;
}
