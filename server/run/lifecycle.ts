import { summarizeData } from '../../datasets/pooled-column-summary.js';
import type { DataSchema } from '../../datasets/schema.js';
import { describeModel } from '../../domains/classification/predictors.js';
import { buildServerModelFiles, buildSharedModelFiles, encodeModel } from '../../jobs/build-model-files.js';
import type { MethodInstance } from '../../jobs/instance.js';
import type { BackendInfo } from '../../kernels/backend.js';
import type { Engine } from '../../kernels/engine.js';
import { onAbort } from '../../shared/async/abort.js';
import type { DisposerStack } from '../../shared/async/disposer-stack.js';
import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { TensorHash } from '../../shared/node/hash.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { callEvery } from '../clock.js';
import type { RoundSummary } from '../events.js';
import { JobCancelledError } from '../jobs/job-status.js';
import { rewriteMetrics, writeReport } from '../monitoring/output-files.js';
import { writeStatistics } from '../storage/statistics-file.js';
import { getKeptRound, type LeaderTerm, type RunMember } from '../storage/store-interfaces.js';
import { describeKeptRound } from './best-round.js';
import { runRounds, type TrainingResult } from './round-loop.js';
import type { Run } from './run.js';
import { drainClients } from './wait-for-clients.js';

export interface FinishedRun {
  readonly instance: MethodInstance;
  readonly last: RoundSummary;
  /** The round that the models are those of: the best under early stopping, and otherwise the last. */
  readonly kept: RoundSummary;
  /** Why the last round is not the job's last, if it is not. */
  readonly endedEarly?: string;
  /** That reason, and which round was kept. */
  readonly note?: string;
  readonly model?: Tensors;
  readonly modelPath?: string;
  readonly serverModel?: Tensors;
  readonly serverModelPath?: string;
  readonly reportPath: string;
  /** Covers the shared model, and then the server's own. */
  readonly modelSha256: string;
  readonly members: ReadonlyMap<string, RunMember>;
}

/** Controls a run that has started, until it lets go of its folder. */
export interface RunHandle {
  readonly run: Run;
  readonly runId: string;
  readonly backend: BackendInfo;
  readonly engine: Engine;
  /** How many rounds the folder already held. */
  readonly resumedAfter: number;
  /** Resolves once the last round is durable and the model is written. */
  readonly finished: Promise<FinishedRun>;
  /** Ends the run as failed. Its stored status and its clients get the cause. */
  fail(cause: Error): void;
  /** Waits for the end of the run and for the clients to leave, then closes. */
  drain(): Promise<void>;
  /** Stops now. An unfinished run can be resumed, and its clients keep trying to reach it. */
  close(): Promise<void>;
}

export class ServerStoppedError extends CoveyError {
  constructor() {
    super('failed', 'The server was stopped before the run finished.');
  }
}

/** Starts the rounds of a run that `openRun` gave. The handle takes over `disposers`, and closes when `term` ends. */
export async function startRun(run: Run, disposers: DisposerStack, term?: LeaderTerm): Promise<RunHandle> {
  const { folder, engine, record } = run;
  const { heartbeatMs, simulation, tracking } = run.settings;
  disposers.add(callEvery(run.clock, heartbeatMs, () => run.roster.expireSilentSessions()));
  // The stored record goes last, since it may be what marks the rest as discarded.
  if (!run.stored.checkpoint && !run.stored.openRound) await folder.store.discard();
  await folder.store.saveRun(record);
  if (simulation?.pooled)
    await writeStatistics(folder.path, summarizeData(simulation.pooled, run.schema as DataSchema));
  const history = await folder.store.history();
  await rewriteMetrics(folder.path, history);
  tracking?.start(run, history);

  const finished = runToCompletion(run, term);
  const ended = finished.then(
    () => tracking?.end('finished'),
    () => tracking?.end(wasStoppedOnPurpose(run) ? 'stopped' : 'failed'),
  );
  const closeRequested = new AbortController();
  let closed: Promise<void> | undefined;
  const close = () => {
    run.stop(new ServerStoppedError());
    closeRequested.abort();
    closed ??= ended.then(() => disposers.dispose());
    return closed;
  };
  // Closing at once keeps the errors of a storage outage from reaching clients as the end of the run.
  disposers.add(onAbort(term?.signal, () => void close().catch(() => {})));
  return {
    run,
    get runId() {
      return run.record.id;
    },
    backend: engine.info,
    engine,
    resumedAfter: run.stored.checkpoint?.round ?? 0,
    finished,
    fail: (cause) => run.stop(cause),
    async drain() {
      await ended;
      await drainClients(run, closeRequested.signal);
      await close();
    },
    close,
  };
}

const wasStoppedOnPurpose = ({ signal }: Run) =>
  signal.reason instanceof ServerStoppedError || signal.reason instanceof JobCancelledError;

async function runToCompletion(run: Run, term: LeaderTerm | undefined): Promise<FinishedRun> {
  try {
    return await finishRun(run, await runRounds(run));
  } catch (error) {
    if (!(run.signal.reason instanceof ServerStoppedError)) {
      await recordFailure(run, getErrorMessage(error));
      throw error;
    }
    // Once its term is over, the run is another server's to report on.
    if (run.last && !term?.signal.aborted) await writeReport(run, { state: 'interrupted' }).catch(() => {});
    throw run.signal.reason;
  }
}

/** Writes the models and the report, and offers the shared model to the clients. */
async function finishRun(run: Run, { instance, state, checkpoint, endedEarly }: TrainingResult): Promise<FinishedRun> {
  const { folder } = run;
  if (endedEarly) await folder.store.saveRun({ ...run.record, endedEarly });
  const model = instance.method.model?.(state);
  const modelPath = model && (await folder.writeFiles(buildSharedModelFiles(model, instance)));
  const serverModel = instance.method.serverModel?.(state);
  const serverModelPath = serverModel && (await folder.writeFiles(buildServerModelFiles(serverModel, instance)));
  // If `rounds` was lowered past an open round, raising it again must find that round's sums.
  const { entries = {} } = (await folder.store.openRound()) ?? {};
  const kept = getKeptRound(checkpoint);
  await folder.blobs.keepOnly([checkpoint.stateDigest, kept.stateDigest, ...Object.values(entries)]);
  const note = [endedEarly, describeKeptRound(run.job, checkpoint)].filter(Boolean).join(' ') || undefined;
  const modelTables = describeModel(instance.model, model);
  const reportPath = await writeReport(run, { state: 'finished', note, modelTables });
  run.announceEnd({ model: model && run.spool.offer([encodeModel({ weights: model }, instance)]) });
  const modelSha256 = new TensorHash()
    .add(model ?? {})
    .add(serverModel ?? {})
    .hex();
  return {
    instance,
    last: checkpoint,
    kept: kept.summary,
    endedEarly,
    note,
    model,
    modelPath,
    serverModel,
    serverModelPath,
    reportPath,
    modelSha256,
    members: run.roster.members,
  };
}

/** Errors in writing are ignored, so that the cause reaches the caller and the clients even if the disk is what failed. */
async function recordFailure(run: Run, failure: string): Promise<void> {
  const isCancelled = run.signal.reason instanceof JobCancelledError;
  const failedRound = { warnings: run.warnings.snapshot, refusals: run.timeline.refusals };
  const record = { ...run.record, failure, failedRound, ...(isCancelled && { isCancelled }) };
  await run.folder.store.saveRun(record).catch(() => {});
  await writeReport(run, isCancelled ? { state: 'cancelled' } : { state: 'failed', note: failure }).catch(() => {});
  run.announceEnd({ failure });
}
