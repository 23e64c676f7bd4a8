import { createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import type { LocalModels } from '../../applications/local-models.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import { getModelAdapter, sharesDataStatistics } from '../../domains/index.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { selectGroupWeights } from '../../jobs/build-model-files.js';
import type { ResolvedJob } from '../../jobs/resolve.js';
import type { ClassifierOptions } from '../../models/classifiers/zoo.js';
import { CoveyError, getErrorMessage, isMachineFault } from '../../shared/errors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { type PolicyRules, policySchema, SitePolicy } from '../policy/policy.js';
import { openRunStore, openSpendingStore, readLastRun, writeEngineRecord, writeLastRun } from '../state/storage.js';
import {
  CONNECT_TIMEOUT_MS,
  DisconnectedError,
  type Transport,
  throwIfMisconfigured,
  withTimeout,
} from '../transport/transport.js';
import {
  type ClientEvent,
  type JobOffer,
  type RunClientsOptions,
  type RunClientsResult,
  runClients,
} from './connection.js';
import { setUpEngine } from './engine-setup.js';
import { type DownloadedModel, downloadModel, type ModelDownloadOptions } from './model-download.js';
import { type DataSource, Participant, type ParticipantOptions } from './participant.js';
import { type SiteAccess, SiteAccount } from './site-account.js';
import { type ReportedSource, SiteReporter } from './site-reporter.js';

export type SiteEvent =
  | ClientEvent
  /** On a server with more jobs, one that this site could not or would not finish. */
  | { event: 'skipped'; reason: string }
  /** A warning that belongs to no task. */
  | { event: 'notice'; message: string };

export interface SiteRunResult extends RunClientsResult {
  readonly participant: Participant;
  /** The site's own model, if the method gives it one. */
  readonly personal?: { weights: Tensors; model?: ClassifierOptions };
  readonly shared?: { weights: Tensors };
}

/** A site's data, as one job needs it. */
export interface SiteSource extends ReportedSource {
  /** What was left out when the data was read. Only the site's own operator is told. */
  readonly warnings?: readonly string[];
  readonly data: DataSource;
  /** Called only if the job lets the server know. */
  describe(): ClientStatistics | undefined;
}

export interface SiteOptions
  extends SiteAccess,
    Pick<RunClientsOptions, 'engine' | 'plugins' | 'assets' | 'openEncoder' | 'signal' | 'approve'> {
  readonly policy?: PolicyRules;
  /** The site's own models: a language model, and IntentAnony's for the policy's filter. */
  readonly own?: Omit<LocalModels, 'engine'>;
  /** Leaves after one job, even if the server has more. */
  readonly once?: boolean;
  read(resolved: ResolvedJob, name: string): Promise<SiteSource>;
  onEnd(result: SiteRunResult): Promise<void>;
  /** Gets the final model of a run that ended while the site was away. */
  onMissedEnd(model: DownloadedModel): Promise<void>;
  /** Returns the function that gets each model that the site receives or trains in one run. */
  watchModels?(runId: string): ParticipantOptions['onModel'];
  onEvent?(event: SiteEvent): void;
}

async function collectFinalModels(result: RunClientsResult): Promise<SiteRunResult> {
  const [participant] = result.participants.values();
  const { instance, model } = result;
  const tensors = model && getModelAdapter(instance.model).decodeWeights(model, "The server's model");
  const shared = tensors && { weights: selectGroupWeights(tensors, participant.group) };
  return { ...result, participant, shared, personal: await participant.personalModel(instance) };
}

/** Takes part in a server's jobs with one site's data, for as long as it has any. */
export async function serveSite(options: SiteOptions): Promise<void> {
  const { engine, storage, signal, onEvent } = options;
  const anonymizeOptions = options.policy?.anonymize;
  const anonymize =
    anonymizeOptions && createAnonymizer({ ...options.own, engine: async () => engine }, anonymizeOptions);
  const filter = anonymize && (async (texts: readonly string[]) => (await anonymize(texts)).map(({ text }) => text));
  const account = await SiteAccount.open(options);
  const warn = (message: string) => onEvent?.({ event: 'notice', message });
  const policy = new SitePolicy(options.policy ?? policySchema.parse({}), openSpendingStore(storage));
  let offer: JobOffer | undefined;
  const runOptions: RunClientsOptions = {
    ...options,
    name: account.name,
    wantsModel: true,
    chat: options.own?.chat,
    policy,
    dial: account.dial,
    signIn: account.signIn,
    onConnect: (transport, runId) => fetchMissedModel(transport, runId, account, options),
    onOffer(latest) {
      offer = latest;
    },
    async prepare(resolved, runId) {
      const { job } = resolved;
      const group = account.chooseGroup(job);
      const source = await options.read({ ...resolved, job: policy.restrictColumns(job) }, account.name);
      policy.checkRows((typeof source.data === 'function' ? source.data() : source.data).train);
      for (const message of source.warnings ?? []) warn(message);
      for (const message of await setUpEngine(engine, { job, runId, storage })) warn(message);
      const reporter = new SiteReporter(source, `${account.key} ${runId}`, warn);
      const store = openRunStore(storage, runId);
      const onModel = options.watchModels?.(runId);
      return {
        participants: [new Participant(account.name, source.data, store, { group, onModel, filter, reporter })],
        description: sharesDataStatistics(job) ? source.describe() : undefined,
        async onAccepted() {
          // In this order, since a run that was joined and has no record is taken for one of release 0.1.0.
          await writeEngineRecord(storage, runId, { ...engine.settings, backend: engine.info.name });
          await writeLastRun(storage, runId, false);
        },
      };
    },
  };
  const shouldStay = () => offer?.moreJobs && !options.once;
  do {
    const after = offer?.offerId;
    try {
      const result = await collectFinalModels(await runClients({ ...runOptions, after }));
      await options.onEnd(result);
      if (result.shared || !result.instance.method.model) await writeLastRun(storage, result.runId, true);
    } catch (error) {
      // With no new job, the trouble is with the server or the credential, and the next job would meet it too.
      if (!shouldStay() || offer?.offerId === after || signal?.aborted || isMachineFault(error)) throw error;
      onEvent?.({ event: 'skipped', reason: getErrorMessage(error) });
    }
  } while (shouldStay());
}

/** If the server has moved on from the site's last run while the site was away, fetches that run's final model. */
async function fetchMissedModel(
  transport: Transport,
  currentRunId: string,
  account: SiteAccount,
  options: SiteOptions,
) {
  const { storage, onEvent } = options;
  const lastRun = await readLastRun(storage);
  if (!lastRun || lastRun.hasEnded || lastRun.runId === currentRunId) return;
  try {
    const model = await downloadModel(transport, lastRun.runId, { ...options, chooseGroup: account.chooseGroup });
    if (model) await options.onMissedEnd(model);
  } catch (error) {
    if (error instanceof DisconnectedError || isMachineFault(error)) throw error;
    // An old run's model must not keep the site from the next job.
    onEvent?.({
      event: 'notice',
      message: `The model of the last run could not be fetched. ${getErrorMessage(error)}`,
    });
  }
  await writeLastRun(storage, lastRun.runId, true);
}

/**
 * Fetches the latest shared model of `runId`. By default that is the server's running job or, failing that, the run that
 * this site last joined.
 */
export async function fetchLatestModel(
  options: SiteAccess & ModelDownloadOptions & { runId?: string },
): Promise<DownloadedModel> {
  const account = await SiteAccount.open(options);
  const transport = account.dial(false);
  try {
    await withTimeout(transport, CONNECT_TIMEOUT_MS, account.signIn(transport));
    const offer = await withTimeout(
      transport,
      CONNECT_TIMEOUT_MS,
      transport.getJob({ protocolVersion: PROTOCOL_VERSION, hasRevisedDefaults: true }),
    );
    const lastRun = await readLastRun(options.storage);
    for (const runId of new Set(options.runId ? [options.runId] : [offer.runId, lastRun?.runId])) {
      const model = runId && (await downloadModel(transport, runId, { ...options, chooseGroup: account.chooseGroup }));
      if (model) return model;
    }
    throw new CoveyError('failed', 'The server has no shared model for this client yet.');
  } catch (error) {
    throwIfMisconfigured(error);
    throw error instanceof DisconnectedError ? new CoveyError('failed', `No connection: ${error.message}.`) : error;
  } finally {
    transport.close('the model has been fetched');
  }
}
