import type { DataSchema } from '../datasets/schema.js';
import { summarise } from '../datasets/summary.js';
import type { BackendChoice, BackendInfo, BackendName } from '../kernels/backend.js';
import type { Engine } from '../kernels/engine.js';
import { openEngine } from '../kernels/node/open.js';
import type { Instance } from '../methods/instance.js';
import { withoutPaths } from '../methods/job.js';
import { encodeModel, serverFiles, sharedFiles } from '../methods/model-file.js';
import type { CheckedJob } from '../methods/registry.js';
import { CleanUps } from '../shared/clean-ups.js';
import { secretHex } from '../shared/digest.js';
import { CoveyError, messageOf } from '../shared/errors.js';
import { writeAll } from '../shared/node/files.js';
import { TensorHash } from '../shared/node/hash.js';
import type { Tensors } from '../shared/tensor.js';
import { onAbort } from '../shared/turns.js';
import type { RoundSummary, ServerEvent } from './events.js';
import { readInputs, type Simulation } from './inputs.js';
import { checkSameJob } from './resume.js';
import { Run } from './run.js';
import { openRunFolder } from './storage/run-folder.js';
import { writeStatistics } from './storage/statistics-file.js';
import type { Member, Term } from './storage/storage.js';
import { train } from './training.js';
import { appendMetrics, rewriteMetrics, writeReport } from './watch/files.js';

const HEARTBEAT_MS = 5000;

export interface SittingOptions {
  /** Its paths are used as they stand. */
  readonly job: CheckedJob;
  /** The run folder. If it holds rounds of the same job, the run goes on from them. */
  readonly out: string;
  readonly backend?: BackendChoice;
  readonly heartbeatMs?: number;
  readonly maxSpoolBytes?: number;
  readonly simulation?: Simulation;
  /** Where the run is stored, if not in its folder, and its name there. */
  readonly term?: Term;
  readonly storedAs?: string;
  /** Replaces the engine on its own thread. */
  openEngine?(choice: BackendChoice): Promise<Engine>;
  onEvent?(event: ServerEvent): void;
}

export interface Finished {
  readonly instance: Instance;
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
  readonly members: ReadonlyMap<string, Member>;
}

/** One run, from when a server takes it up to when it lets go of its folder. */
export interface Sitting {
  readonly run: Run;
  readonly runId: string;
  readonly backend: BackendInfo;
  readonly engine: Engine;
  /** Rounds that the folder already held. */
  readonly resumedAfter: number;
  /** Resolves once the last round is durable and the model is written. */
  readonly finished: Promise<Finished>;
  /** Ends the run with this cause, which its status and its clients are told. */
  fail(cause: Error): void;
  /** Waits for the end of the run and for the clients to leave, then closes. */
  drain(): Promise<void>;
  /** Stops now. An unfinished run can be resumed, and its clients keep trying to reach it. */
  close(): Promise<void>;
}

async function finish(run: Run): Promise<Finished> {
  const { folder, out, record, signal } = run.options;
  try {
    const { instance, state, checkpoint, endedEarly } = await train(run);
    if (endedEarly) await folder.store.saveRun({ ...record, endedEarly });
    const model = instance.method.model?.(state);
    const modelPath = model && (await writeAll(out, sharedFiles(model, instance)));
    const serverModel = instance.method.serverModel?.(state);
    const serverModelPath = serverModel && (await writeAll(out, serverFiles(serverModel, instance)));
    // If `rounds` was lowered past an open round, raising it again must find that round's sums.
    const { entries = {} } = (await folder.store.openRound()) ?? {};
    await folder.blobs.keepOnly([checkpoint.stateDigest, ...Object.values(entries)]);
    const reportPath = await writeReport(run, { state: 'finished', note: endedEarly });
    run.announce({ model: model && run.spool.offer([encodeModel({ weights: model }, instance)]) });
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
    if (signal.reason instanceof Stopped) throw signal.reason;
    const failure = messageOf(error);
    // If the disk is what failed, the cause still reaches the caller and the clients.
    await folder.store.saveRun({ ...record, failure }).catch(() => {});
    await writeReport(run, { state: 'failed', note: failure }).catch(() => {});
    run.announce({ failure });
    throw error;
  }
}

export class Stopped extends CoveyError {
  constructor() {
    super('failed', 'The server was stopped before the run finished.');
  }
}

/**
 * `prepare` is called with the folder claimed, and before anything in it has changed. What it opens is closed with the
 * sitting.
 */
export async function openSitting(
  options: SittingOptions,
  prepare?: (run: Run, cleanUps: CleanUps) => Promise<void>,
): Promise<Sitting> {
  const { out, backend = 'auto', heartbeatMs = HEARTBEAT_MS, simulation: population, maxSpoolBytes, term } = options;
  const open = options.openEngine ?? openEngine;
  const emit = (event: ServerEvent) => {
    if (event.event === 'round') appendMetrics(out, event);
    options.onEvent?.(event);
  };
  const inputs = await readInputs(options.job, population, {
    onTransfer: emit,
    openEngine(model) {
      emit({ event: 'pretraining', model });
      return open(backend);
    },
  });

  const { checked } = inputs;

  return CleanUps.onFailure(async (cleanUps) => {
    const folder = openRunFolder(out, term?.run(options.storedAs ?? ''));
    cleanUps.add(() => folder.close());
    const { store } = folder;
    const stored = await store.run();
    const checkpoint = await store.checkpoint();
    const openRound = await store.openRound();
    const members = await store.members();
    // A folder with no committed round and no released sum holds nothing to lose, so any job may start in it.
    const resumed = (checkpoint ?? openRound) && stored;
    if (resumed)
      await checkSameJob(
        term ? { name: term.place.replace(/^t/, 'T'), flag: '--database' } : { name: out, flag: '--out' },
        resumed,
        checkpoint?.round ?? 0,
        checked,
        inputs.digests,
      );

    const engine = await open(backend === 'auto' && resumed ? resumed.backend : backend);
    cleanUps.add(() => engine.close());
    const record = {
      id: resumed?.id ?? secretHex(16),
      job: withoutPaths(checked.job),
      methodVersion: checked.definition.version,
      inputs: inputs.digests,
      backend: engine.info.name as BackendName,
    };
    const stop = new AbortController();
    const closed = new AbortController();
    const standing = { record, out, folder, checkpoint, openRound, members };
    const run = new Run({
      ...inputs,
      ...standing,
      engine,
      population,
      heartbeatMs,
      maxSpoolBytes,
      emit,
      signal: stop.signal,
    });
    cleanUps.add(() => run.spool.remove());
    await prepare?.(run, cleanUps);
    const ticker = setInterval(() => run.roster.tick(), heartbeatMs);
    cleanUps.add(() => clearInterval(ticker));
    await store.saveRun(record);
    if (population?.pooled) await writeStatistics(out, summarise(population.pooled, run.schema as DataSchema));
    await rewriteMetrics(out, await store.history());

    const finished = finish(run);
    const ended = finished.catch(() => {});
    let closing: Promise<void> | undefined;
    const close = () => {
      stop.abort(new Stopped());
      closed.abort();
      closing ??= ended.then(() => cleanUps.run());
      return closing;
    };
    // At once, so that whatever the outage makes fail is not told to the clients as the end of the run.
    cleanUps.add(onAbort(term?.signal, () => void close().catch(() => {})));
    return {
      run,
      runId: record.id,
      backend: engine.info,
      engine,
      resumedAfter: checkpoint?.round ?? 0,
      finished,
      fail: (cause) => stop.abort(cause),
      drain: () => ended.then(() => run.seeClientsOff(closed.signal)).then(close),
      close,
    };
  });
}
