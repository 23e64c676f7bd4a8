import { omitPaths } from '../../federation/job.js';
import type { ResolvedJob } from '../../jobs/resolve.js';
import type { BackendChoice, BackendName } from '../../kernels/backend.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import type { DisposerStack } from '../../shared/async/disposer-stack.js';
import { secureRandomHex } from '../../shared/digest.js';
import { type Clock, systemClock } from '../clock.js';
import type { ServerEvent } from '../events.js';
import { appendMetrics } from '../monitoring/output-files.js';
import { isRunFolder, openRunFolder, openTransientRunFolder, type RunFolder } from '../storage/run-folder.js';
import type { LeaderTerm, RunStorage } from '../storage/store-interfaces.js';
import { checkSameJob } from './check-same-job.js';
import { readRunInputs, type SimulationInputs } from './inputs.js';
import { Run } from './run.js';

const DEFAULT_HEARTBEAT_MS = 5000;

export interface RunOptions {
  /** Its paths are used as they stand. */
  readonly job: ResolvedJob;
  /** The run folder. If it holds rounds of the same job, the run goes on from them. */
  readonly out: string;
  readonly backend?: BackendChoice;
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
  /** Replaces the default engine, which runs on a thread of its own. */
  openEngine?(choice: BackendChoice): Promise<Engine>;
  onEvent?(event: ServerEvent): void;
}

function lockRunFolder({ out, term, storedAs = '', memoryStorage }: RunOptions, disposers: DisposerStack): RunFolder {
  const folder = memoryStorage ? openTransientRunFolder(out, memoryStorage) : openRunFolder(out, term?.run(storedAs));
  disposers.add(() => folder.close());
  return folder;
}

/**
 * Locks the folder, reads the job's inputs, checks them against any stored run, and opens the engine. No stored record
 * changes until `startRun`. Whatever must be closed is added to `disposers`.
 */
export async function openRun(options: RunOptions, disposers: DisposerStack): Promise<Run> {
  const { out, term, simulation, maxSpoolBytes } = options;
  const { backend = 'auto', heartbeatMs = DEFAULT_HEARTBEAT_MS, clock = systemClock } = options;
  const createEngine = options.openEngine ?? openEngine;
  const emit = (event: ServerEvent) => {
    if (event.event === 'round') appendMetrics(out, event);
    options.onEvent?.(event);
  };

  // Locking creates the folder, so a new one is locked only after the inputs: a bad job then leaves nothing behind.
  const existingFolder = isRunFolder(out) ? lockRunFolder(options, disposers) : undefined;
  const inputs = await readRunInputs(options.job, simulation, {
    onTransfer: emit,
    openEngine(model) {
      emit({ event: 'pretraining', model });
      return createEngine(backend);
    },
  });
  const folder = existingFolder ?? lockRunFolder(options, disposers);

  await folder.verify();
  const { store } = folder;
  const stored = {
    checkpoint: await store.checkpoint(),
    openRound: await store.openRound(),
    members: await store.members(),
  };
  // With no committed round and no released sum there is nothing to lose, so any job may start here.
  const resumed = stored.checkpoint || stored.openRound ? await store.run() : undefined;
  if (resumed) await checkSameJob(resumed, stored.checkpoint?.round ?? 0, inputs, { out, term });

  const engine = await createEngine(backend === 'auto' && resumed ? resumed.backend : backend);
  disposers.add(() => engine.close());
  const record = {
    id: resumed?.id ?? secureRandomHex(16),
    job: omitPaths(inputs.resolved.job),
    methodVersion: inputs.resolved.definition.version,
    inputs: inputs.digests,
    backend: engine.info.name as BackendName,
  };
  const settings = { heartbeatMs, maxSpoolBytes, simulation };
  const run = new Run(record, inputs, stored, settings, { folder, engine, clock, emit });
  disposers.add(() => run.spool.remove());
  return run;
}
