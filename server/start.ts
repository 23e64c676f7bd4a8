import type { BackendChoice, BackendInfo, BackendName } from '../kernels/backend.js';
import type { Engine } from '../kernels/engine.js';
import { openEngine } from '../kernels/node/open.js';
import type { Instance } from '../methods/instance.js';
import { withoutPaths } from '../methods/job.js';
import { encodeModel, serverFiles, sharedFiles } from '../methods/model-file.js';
import type { CheckedJob } from '../methods/registry.js';
import { DEFAULT_ADDRESS, parseLoopback, showAddress } from '../shared/address.js';
import { secretHex } from '../shared/digest.js';
import { CoveyError, messageOf } from '../shared/errors.js';
import { writeAll } from '../shared/node/files.js';
import { TensorHash } from '../shared/node/hash.js';
import type { Tensors } from '../shared/tensor.js';
import type { RoundSummary, ServerEvent } from './events.js';
import { listen } from './grpc.js';
import { Handlers } from './handlers.js';
import { readInputs, type Simulation } from './inputs.js';
import { checkSameJob } from './resume.js';
import { Run } from './run.js';
import { openRunFolder } from './storage/run-folder.js';
import type { Member } from './storage/storage.js';

const HEARTBEAT_MS = 5000;

export interface ServerOptions {
  /** Its paths are used as they stand. */
  readonly job: CheckedJob;
  /** The run folder. If it holds rounds of the same job, the run goes on from them. */
  readonly out: string;
  /** HOST:PORT on loopback. Port 0 takes any free one. */
  readonly listen?: string;
  readonly backend?: BackendChoice;
  readonly heartbeatMs?: number;
  readonly simulation?: Simulation;
  /** Replaces the engine on its own thread. */
  openEngine?(choice: BackendChoice): Promise<Engine>;
  onEvent?(event: ServerEvent): void;
}

export interface Finished {
  readonly instance: Instance;
  readonly last: RoundSummary;
  readonly model?: Tensors;
  readonly modelPath?: string;
  readonly serverModel?: Tensors;
  readonly serverModelPath?: string;
  /** Of the shared model, and then the server's own. */
  readonly modelSha256: string;
  readonly members: ReadonlyMap<string, Member>;
}

export interface Server {
  readonly address: string;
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

async function finish(run: Run, out: string): Promise<Finished> {
  const { folder, record, signal } = run.options;
  try {
    const { instance, state, checkpoint } = await run.train();
    const model = instance.method.model?.(state);
    const modelPath = model && (await writeAll(out, sharedFiles(model, instance)));
    const serverModel = instance.method.serverModel?.(state);
    const serverModelPath = serverModel && (await writeAll(out, serverFiles(serverModel, instance)));
    await folder.blobs.keepOnly([checkpoint.stateDigest]);
    run.announce({ model: model && run.spool.offer(encodeModel({ weights: model }, instance)) });
    const modelSha256 = new TensorHash()
      .add(model ?? {})
      .add(serverModel ?? {})
      .hex();
    return {
      instance,
      last: checkpoint,
      model,
      modelPath,
      serverModel,
      serverModelPath,
      modelSha256,
      members: run.roster.members,
    };
  } catch (error) {
    if (signal.reason instanceof Stopped) throw signal.reason;
    const failure = messageOf(error);
    // If the disk is what failed, the cause still reaches the caller and the clients.
    await folder.store.saveRun({ ...record, failure }).catch(() => {});
    run.announce({ failure });
    throw error;
  }
}

class Stopped extends CoveyError {
  constructor() {
    super('failed', 'The server was stopped before the run finished.');
  }
}

export async function startServer(options: ServerOptions): Promise<Server> {
  const { job: checked, out, backend = 'auto', heartbeatMs = HEARTBEAT_MS } = options;
  const address = parseLoopback(options.listen ?? DEFAULT_ADDRESS);
  const open = options.openEngine ?? openEngine;
  const inputs = await readInputs(checked, options.simulation, {
    onTransfer: options.onEvent,
    openEngine(model) {
      options.onEvent?.({ event: 'pretraining', model });
      return open(backend);
    },
  });
  const { digests } = inputs;

  const folder = openRunFolder(out);
  const cleanUps: (() => unknown)[] = [() => folder.close()];
  const cleanUp = async () => {
    while (cleanUps.length) await cleanUps.pop()?.();
  };
  try {
    const [stored, checkpoint, members] = [
      await folder.store.run(),
      await folder.store.checkpoint(),
      await folder.store.members(),
    ];
    // A folder with no committed round holds nothing to lose, so any job may start in it.
    const resumed = checkpoint && stored;
    if (resumed) await checkSameJob(out, resumed, checkpoint.round, checked, digests);

    const engine = await open(backend === 'auto' && resumed ? resumed.backend : backend);
    cleanUps.push(() => engine.close());
    const record = {
      id: resumed?.id ?? secretHex(16),
      job: withoutPaths(checked.job),
      methodVersion: checked.definition.version,
      inputs: digests,
      backend: engine.info.name as BackendName,
    };
    const stop = new AbortController();
    const emit = options.onEvent ?? (() => {});
    const population = options.simulation;
    const run = new Run({
      ...inputs,
      checked,
      record,
      folder,
      checkpoint,
      members,
      engine,
      population,
      heartbeatMs,
      emit,
      signal: stop.signal,
    });
    cleanUps.push(() => run.spool.remove());
    const listener = await listen(new Handlers(run), address);
    const ticker = setInterval(() => run.roster.tick(), heartbeatMs);
    cleanUps.push(
      () => clearInterval(ticker),
      () => listener.close(),
    );
    await folder.store.saveRun(record);

    const finished = finish(run, out);
    const ended = finished.catch(() => {});
    let closing: Promise<void> | undefined;
    const close = () => {
      stop.abort(new Stopped());
      closing ??= ended.then(cleanUp);
      return closing;
    };
    return {
      address: showAddress(listener.address),
      runId: record.id,
      backend: engine.info,
      engine,
      resumedAfter: checkpoint?.round ?? 0,
      finished,
      fail: (cause) => stop.abort(cause),
      drain: () => ended.then(() => run.seeClientsOff()).then(close),
      close,
    };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}
