import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { folderStorage } from '../client/node/state-folder.js';
import { RoundStore } from '../client/state/round-store.js';
import { loadOrCreateKey, openRunStore } from '../client/state/storage.js';
import { describeModel } from '../domains/classification/predictors.js';
import { getJobAdapter } from '../domains/index.js';
import type { Domain, Metrics } from '../federation/contract.js';
import { type Job, resolveCohortRules } from '../federation/job.js';
import type { BestRound } from '../federation/report.js';
import { buildModelFiles } from '../jobs/build-model-files.js';
import { loadPlugins } from '../jobs/node/plugins.js';
import { resolveWrittenJob } from '../jobs/node/resolve.js';
import type { ResolvedJob } from '../jobs/resolve.js';
import type { BackendInfo, BackendName } from '../kernels/backend.js';
import type { ComputeOptions } from '../kernels/engine-settings.js';
import type { ModelTable } from '../models/classifiers/predictor.js';
import type { ServerEvent } from '../server/events.js';
import { sampleCohort } from '../server/rounds/cohort.js';
import { isWildcard } from '../server/rpc/admin-handlers.js';
import { matchStoredDefaults } from '../server/run/check-same-job.js';
import type { FinishedRun } from '../server/run/lifecycle.js';
import { type ServerOptions, startServer } from '../server/server.js';
import { getFinalStateId } from '../server/storage/store-interfaces.js';
import { parseAddress } from '../shared/address.js';
import { onAbort } from '../shared/async/abort.js';
import { inputError } from '../shared/errors.js';
import { range } from '../shared/math.js';
import { writeFiles } from '../shared/node/files.js';
import { TensorHash } from '../shared/node/hash.js';
import { compareNames } from '../shared/objects.js';
import { collectTensors } from '../shared/tensor/tree-codec.js';
import { computePopulationStatistics, loadPopulation, withClientCount } from './client-datasets.js';
import type { LaunchOptions } from './launcher.js';
import { launchLocally } from './local-launcher.js';
import { createReplyCorruptors } from './reply-corruptors.js';
import { balanceShards } from './worker-assignment.js';
import { chooseWorkerDefaults, countClientsAtOnce, countDefaultWorkers } from './worker-resources.js';

export interface SimulationStartedEvent {
  readonly event: 'started';
  readonly job: Job;
  readonly schema: Domain['schema'];
  readonly backend: BackendInfo;
  readonly workers: number;
  /** Each client's number of training rows. */
  readonly clients: ReadonlyMap<string, number>;
  readonly resumedAfter: number;
}

export interface SimulateOptions
  extends ComputeOptions,
    Pick<ServerOptions, 'openEngine' | 'maxSpoolBytes' | 'trackers'> {
  /** The job as it would be written in a file. Its paths are relative to the working directory. */
  readonly job: unknown;
  readonly out: string;
  /** By default, one for each core on the CPU as far as memory goes, and one on a GPU. */
  readonly workers?: number;
  /** Where the workers run. On Slurm, every node must see `out`, the data and Covey itself under the same paths. */
  readonly launcher?: 'local' | 'slurm';
  /** For Slurm: more flags for `sbatch`, and where the workers reach this machine. By default they dial its name. */
  readonly sbatch?: readonly string[];
  readonly listen?: string;
  /** The paths of plugin modules. */
  readonly plugins?: readonly string[];
  /** Measures what FedPDM's uploads give away, and leaves a report in the run folder. */
  readonly leakage?: boolean;
  readonly signal?: AbortSignal;
  onEvent?(event: SimulationStartedEvent | ServerEvent): void;
}

export interface Simulated {
  readonly rounds: number;
  /** Why that is fewer than the job's, if it is. */
  readonly endedEarly?: string;
  /** Under early stopping, the round that the metrics and the models are those of. */
  readonly best?: BestRound;
  readonly metrics: Metrics;
  readonly clientMetrics: Readonly<Record<string, Metrics>>;
  readonly backend: BackendName;
  readonly modelSha256: string;
  readonly modelPath?: string;
  /** What the model has learnt, such as its coefficients. A network has none. */
  readonly modelTables: readonly ModelTable[];
  readonly serverModelPath?: string;
  readonly reportPath: string;
  /** By client. */
  readonly personalModelPaths: Readonly<Record<string, string>>;
}

const MAX_LOOKAHEAD_ROUNDS = 500;

/** The cohorts of the coming rounds. Nothing if every client is in each, or if differential privacy keeps them secret. */
function upcomingCohorts(job: Job, clients: string[], completedRounds: number): string[][] | undefined {
  if (job.privacy.dp || resolveCohortRules(job).perRound >= clients.length) return undefined;
  clients.sort(compareNames);
  return range(Math.min(job.rounds - completedRounds, MAX_LOOKAHEAD_ROUNDS)).map((i) =>
    sampleCohort({ job }, completedRounds + i + 1, clients),
  );
}

/** Runs a job with the real server in this process, and its clients in worker processes. */
export async function simulate(options: SimulateOptions): Promise<Simulated> {
  const { out, plugins = [], onEvent } = options;
  const onSlurm = options.launcher === 'slurm';
  if (!onSlurm && (options.sbatch?.length || options.listen))
    throw inputError('--sbatch and --listen need --launcher slurm.');
  const resolved = await resolveWrittenJob(options.job, await loadPlugins(plugins));
  const {
    job: configuredJob,
    definition: { pooled = false },
  } = resolved;
  const population = await loadPopulation(configuredJob, { pooled, plugins: resolved.plugins });
  const { whole, clients, digest, warnings } = population;
  const audit = options.leakage
    ? (await import('../applications/leakage-audit/node/denoiser-audit.js')).prepareLeakageAudit(
        configuredJob,
        population,
      )
    : undefined;
  const countClients = (each: ResolvedJob): ResolvedJob => ({
    ...each,
    job: withClientCount(each.job, population, pooled),
    withFirstDefaults: each.withFirstDefaults && countClients(each.withFirstDefaults),
  });
  const requested = countClients(resolved);
  // Only the workers use these. Building them here finds a bad `clients.faulty` before the run folder is touched.
  createReplyCorruptors(requested.job, [...clients.keys()]);
  const statistics = computePopulationStatistics(requested.job, population);

  const simulation = {
    clients: new Set(clients.keys()),
    clientRows: [...clients].map(([id, { train }]) => ({ group: population.groups.get(id), rows: train })),
    pooled: statistics,
    test: whole.test,
    validation: whole.validation,
    dataDigest: digest,
    warnings,
  };
  const key = () => loadOrCreateKey(folderStorage(out));
  const workerEndpoint = onSlurm
    ? { listen: options.listen ?? '0.0.0.0:0', certificatePath: join(out, 'tls.pem'), key }
    : undefined;
  const server = await startServer({
    ...options,
    job: requested,
    simulation,
    workerEndpoint,
    chooseEngineDefaults: (inputs) => chooseWorkerDefaults(inputs, options),
  });
  const stopListening = onAbort(options.signal, () => void server.close());
  let stopWorkers = async () => {};
  try {
    // A stored run keeps the defaults that it began with.
    const { job } = matchStoredDefaults(server.run.job, requested);
    const backend = server.backend.name as BackendName;
    const stateFolder = resolve(out, 'clients');
    const { countTrainingRows } = getJobAdapter(job);
    const sizes = new Map([...clients].map(([id, { train }]) => [id, countTrainingRows(train)]));
    const shards = balanceShards(
      sizes,
      options.workers ?? countDefaultWorkers(server.run.inputs, backend),
      upcomingCohorts(job, [...clients.keys()], server.resumedAfter),
    );
    onEvent?.({
      event: 'started',
      job,
      schema: server.run.schema as Domain['schema'],
      backend: server.backend,
      workers: shards.length,
      clients: sizes,
      resumedAfter: server.resumedAfter,
    });

    if (server.resumedAfter < job.rounds) {
      const boundAddress = parseAddress(server.address);
      const endpoint = {
        address: isWildcard(boundAddress) ? { ...boundAddress, host: hostname() } : boundAddress,
        trust: server.trust,
      };
      const warn = (message: string) => server.run.warn(message);
      const { model } = server.run.inputs.buildMethod(server.run.schema as Domain['schema']).instance;
      for (const message of getJobAdapter(job).listDataWarnings?.(whole.train, model) ?? []) warn(message);
      const launch: LaunchOptions = {
        shards,
        sizes,
        out,
        signal: options.signal,
        fail: server.fail,
        warn,
        config: {
          endpoint,
          key: await key(),
          job,
          pooled,
          dataDigest: population.digest,
          stateFolder,
          backend,
          engine: server.engine.settings,
          clientsAtOnce: countClientsAtOnce(job, model, backend),
          plugins,
        },
        isPresent: (client) => server.run.roster.getSession(client) !== undefined,
      };
      stopWorkers = onSlurm
        ? await (await import('./slurm/launcher.js')).launchOnSlurm(launch, options)
        : launchLocally(launch);
    }
    const finished = await server.finished;
    await stopWorkers();
    const { round: rounds, best } = finished.last;
    const readClientState = (id: string) =>
      new RoundStore(openRunStore(folderStorage(join(stateFolder, id)), server.runId)).readState(
        getFinalStateId(finished.members.get(id)),
      );
    const startingWeights = () => server.run.inputs.buildMethod(finished.instance.schema).startingWeights();
    const leakage = await audit?.({
      instance: finished.instance,
      readClientState,
      startingWeights,
      engine: server.engine,
      out,
    });
    const metrics = { ...finished.kept.metrics, ...leakage };
    return {
      rounds,
      endedEarly: finished.endedEarly,
      best,
      metrics,
      clientMetrics: finished.kept.clientMetrics,
      backend,
      modelPath: finished.modelPath,
      modelTables: describeModel(finished.instance.model, finished.model),
      serverModelPath: finished.serverModelPath,
      reportPath: finished.reportPath,
      ...(await collectClientModels(finished, population.groups, out, server.runId)),
    };
  } finally {
    stopListening();
    await stopWorkers();
    await server.close();
  }
}

/** Hashes what the clients keep along with the server's model, and writes their personal models. */
async function collectClientModels(
  { instance, model, serverModel, members, last }: FinishedRun,
  groups: ReadonlyMap<string, string>,
  out: string,
  runId: string,
) {
  const hash = new TensorHash().add(model ?? {}).add(serverModel ?? {});
  const personalModelPaths: Record<string, string> = {};
  for (const member of [...members.values()].sort((a, b) => compareNames(a.id, b.id))) {
    const { id } = member;
    const stateId = getFinalStateId(member);
    const folder = join(out, 'clients', id);
    const roundStore = new RoundStore(openRunStore(folderStorage(folder), runId));
    await roundStore.prune(last.round, member.stateId, member.keptStateId ? [stateId] : []);
    const clientState = await roundStore.readState(stateId);
    if (clientState === undefined) continue;
    if (!instance.method.hasTemporaryClientState) hash.add(collectTensors(clientState));
    const personalModel = instance.method.personalModel?.(clientState);
    if (!personalModel) continue;
    personalModelPaths[id] = await writeFiles(folder, buildModelFiles(personalModel, instance, groups.get(id)));
  }
  return { modelSha256: hash.hex(), personalModelPaths };
}
