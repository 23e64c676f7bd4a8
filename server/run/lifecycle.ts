import type { DataSchema } from '../../datasets/schema.js';
import { summarizeData } from '../../datasets/summary.js';
import { omitPaths } from '../../federation/job.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { ResolvedJob } from '../../jobs/registry.js';
import { buildServerModelFiles, buildSharedModelFiles, encodeModel } from '../../jobs/saved-model.js';
import type { BackendChoice, BackendInfo, BackendName } from '../../kernels/backend.js';
import type { Engine } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { onAbort } from '../../shared/async/abort.js';
import { DisposerStack } from '../../shared/async/disposer-stack.js';
import { secureRandomHex } from '../../shared/digest.js';
import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { TensorHash } from '../../shared/node/hash.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { RoundSummary, ServerEvent } from '../events.js';
import { appendMetrics, rewriteMetrics, writeReport } from '../monitoring/output-files.js';
import { openRunFolder, openTransientRunFolder } from '../storage/run-folder.js';
import { writeStatistics } from '../storage/statistics-file.js';
import type { LeaderTerm, RunMember, RunStorage } from '../storage/storage.js';
import { readRunInputs, type SimulationInputs } from './inputs.js';
import { runRounds } from './loop.js';
import { checkSameJob } from './resume.js';
import { Run } from './run.js';

const HEARTBEAT_MS = 5000;

export interface StartRunOptions {
  /** Its paths are used as they stand. */
  readonly job: ResolvedJob;
  /** The run folder. If it holds rounds of the same job, the run goes on from them. */
  readonly out: string;
  readonly backend?: BackendChoice;
  readonly heartbeatMs?: number;
  readonly maxSpoolBytes?: number;
  readonly simulation?: SimulationInputs;
  /** Where the run is stored, if not in its folder, and its name there. */
  readonly term?: LeaderTerm;
  readonly storedAs?: string;
  /** Keeps the run's records and blobs here, and leaves the folder unlocked and unsynced. */
  readonly memoryStorage?: RunStorage;
  /** Replaces the engine on its own thread. */
  openEngine?(choice: BackendChoice): Promise<Engine>;
  onEvent?(event: ServerEvent): void;
}

export interface FinishedRun {
  readonly instance: MethodInstance;
  readonly last: RoundSummary;
  /** Why the last round is not the job's last, if it is not. */
  readonly endedEarly?: string;
  readonly model?: Tensors;
  readonly modelPath?: string;
  readonly serverModel?: Tensors;
  readonly serverModelPath?: string;
  readonly reportPath: string;
  /** Of the shared model, and then the server's own. */
  readonly modelSha256: string;
  readonly members: ReadonlyMap<string, RunMember>;
}

/** One run, from when a server takes it up to when it lets go of its folder. */
export interface RunHandle {
  readonly run: Run;
  readonly runId: string;
  readonly backend: BackendInfo;
  readonly engine: Engine;
  /** Rounds that the folder already held. */
  readonly resumedAfter: number;
  /** Resolves once the last round is durable and the model is written. */
  readonly finished: Promise<FinishedRun>;
  /** Ends the run with this cause, which its status and its clients are told. */
  fail(cause: Error): void;
  /** Waits for the end of the run and for the clients to leave, then closes. */
  drain(): Promise<void>;
  /** Stops now. An unfinished run can be resumed, and its clients keep trying to reach it. */
  close(): Promise<void>;
}

async function runToCompletion(run: Run): Promise<FinishedRun> {
  const { folder, record, signal } = run.options;
  try {
    const { instance, state, checkpoint, endedEarly } = await runRounds(run);
    if (endedEarly) await folder.store.saveRun({ ...record, endedEarly });
    const model = instance.method.model?.(state);
    const modelPath = model && (await folder.writeFiles(buildSharedModelFiles(model, instance)));
    const serverModel = instance.method.serverModel?.(state);
    const serverModelPath = serverModel && (await folder.writeFiles(buildServerModelFiles(serverModel, instance)));
    // If `rounds` was lowered past an open round, raising it again must find that round's sums.
    const { entries = {} } = (await folder.store.openRound()) ?? {};
    await folder.blobs.keepOnly([checkpoint.stateDigest, ...Object.values(entries)]);
    const reportPath = await writeReport(run, { state: 'finished', note: endedEarly });
    run.announceEnd({ model: model && run.spool.offer([encodeModel({ weights: model }, instance)]) });
    const modelSha256 = new TensorHash()
      .add(model ?? {})
      .add(serverModel ?? {})
      .hex();
    return {
      instance,
      last: checkpoint,
      endedEarly,
      model,
      modelPath,
      serverModel,
      serverModelPath,
      reportPath,
      modelSha256,
      members: run.roster.members,
    };
  } catch (error) {
    if (signal.reason instanceof ServerStoppedError) throw signal.reason;
    const failure = getErrorMessage(error);
    // If the disk is what failed, the cause still reaches the caller and the clients.
    await folder.store.saveRun({ ...record, failure }).catch(() => {});
    await writeReport(run, { state: 'failed', note: failure }).catch(() => {});
    run.announceEnd({ failure });
    throw error;
  }
}

export class ServerStoppedError extends CoveyError {
  constructor() {
    super('failed', 'The server was stopped before the run finished.');
  }
}

/**
 * `prepare` is called with the folder claimed, and before anything in it has changed. What it opens is closed with the
 * sitting.
 */
export async function startRun(
  options: StartRunOptions,
  prepare?: (run: Run, disposers: DisposerStack) => Promise<void>,
): Promise<RunHandle> {
  const { out, backend = 'auto', heartbeatMs = HEARTBEAT_MS, simulation: population, maxSpoolBytes, term } = options;
  const createEngine = options.openEngine ?? openEngine;
  const emit = (event: ServerEvent) => {
    if (event.event === 'round') appendMetrics(out, event);
    options.onEvent?.(event);
  };
  const inputs = await readRunInputs(options.job, population, {
    onTransfer: emit,
    openEngine(model) {
      emit({ event: 'pretraining', model });
      return createEngine(backend);
    },
  });

  const { checked } = inputs;

  return DisposerStack.disposeOnError(async (disposers) => {
    const folder = options.memoryStorage
      ? openTransientRunFolder(out, options.memoryStorage)
      : openRunFolder(out, term?.run(options.storedAs ?? ''));
    disposers.add(() => folder.close());
    const { store } = folder;
    const storedRun = await store.run();
    const checkpoint = await store.checkpoint();
    const openRound = await store.openRound();
    const members = await store.members();
    // A folder with no committed round and no released sum holds nothing to lose, so any job may start in it.
    const resumed = (checkpoint ?? openRound) && storedRun;
    if (resumed)
      await checkSameJob(
        term ? { name: term.place.replace(/^t/, 'T'), flag: '--database' } : { name: out, flag: '--out' },
        resumed,
        checkpoint?.round ?? 0,
        checked,
        inputs.digests,
      );

    const engine = await createEngine(backend === 'auto' && resumed ? resumed.backend : backend);
    disposers.add(() => engine.close());
    const record = {
      id: resumed?.id ?? secureRandomHex(16),
      job: omitPaths(checked.job),
      methodVersion: checked.definition.version,
      inputs: inputs.digests,
      backend: engine.info.name as BackendName,
    };
    const stop = new AbortController();
    const closed = new AbortController();
    const storedState = { record, out, folder, checkpoint, openRound, members };
    const run = new Run({
      ...inputs,
      ...storedState,
      engine,
      population,
      heartbeatMs,
      maxSpoolBytes,
      emit,
      signal: stop.signal,
    });
    disposers.add(() => run.spool.remove());
    await prepare?.(run, disposers);
    const ticker = setInterval(() => run.roster.tick(), heartbeatMs);
    disposers.add(() => clearInterval(ticker));
    await store.saveRun(record);
    if (population?.pooled) await writeStatistics(out, summarizeData(population.pooled, run.schema as DataSchema));
    await rewriteMetrics(out, await store.history());

    const finished = runToCompletion(run);
    const ended = finished.catch(() => {});
    let closing: Promise<void> | undefined;
    const close = () => {
      stop.abort(new ServerStoppedError());
      closed.abort();
      closing ??= ended.then(() => disposers.dispose());
      return closing;
    };
    // At once, so that whatever the outage makes fail is not told to the clients as the end of the run.
    disposers.add(onAbort(term?.signal, () => void close().catch(() => {})));
    return {
      run,
      runId: record.id,
      backend: engine.info,
      engine,
      resumedAfter: checkpoint?.round ?? 0,
      finished,
      fail: (cause) => stop.abort(cause),
      drain: () => ended.then(() => run.drainClients(closed.signal)).then(close),
      close,
    };
  });
}
