import type { ClientStatistics } from '../../datasets/statistics.js';
import type { AssetDownloader, JobAssets } from '../../domains/adapter.js';
import { getJobAdapter, sharesDataStatistics } from '../../domains/index.js';
import type { Plugin } from '../../federation/contract.js';
import { omitPaths } from '../../federation/job.js';
import { explainPrivacy, type PrivacyExplanation } from '../../federation/privacy/disclosure.js';
import { RUN_ID } from '../../federation/wire.js';
import { getGroupModel, instantiateMethod, type MethodInstance } from '../../jobs/instance.js';
import { type ResolvedJob, resolveJob } from '../../jobs/resolve.js';
import type { Engine } from '../../kernels/engine.js';
import type { GetJobResponse } from '../../protos/messages.js';
import { CoveyError, getErrorMessage, inputError } from '../../shared/errors.js';
import { JobDeclinedError, type SitePolicy } from '../policy/policy.js';
import type { Proposal } from '../sdk/types.js';
import { type AssetSource, createAssetDownloader } from '../state/assets.js';
import { summarizeDescription } from './data-summary.js';
import type { Participant } from './participant.js';

export interface JobSetupOptions {
  /** Reads the data as the job asks. Called again only if the server's job changes. */
  prepare(
    resolved: ResolvedJob,
    runId: string,
  ): Promise<{
    participants: readonly Participant[];
    description?: ClientStatistics;
    /** Called once it is settled that the clients take part. */
    onAccepted?(): Promise<void>;
  }>;
  /** A relay has none. */
  readonly engine?: Engine;
  readonly plugins?: readonly Plugin[];
  readonly policy?: SitePolicy;
  /** Has the last word on a job, before anything about the data is sent. */
  approve?(proposal: PrivacyExplanation & Pick<Proposal, 'runId' | 'examples' | 'dataSummary'>): Promise<boolean>;
}

/** What a host knows of the server's run. It survives reconnecting. */
export interface PreparedJob {
  readonly runId: string;
  readonly jobJson: string;
  readonly resolved: ResolvedJob;
  /** If it does not wait on the sites' schema. */
  readonly instance?: MethodInstance;
  /** For building the instance once there is a schema. */
  readonly assets: JobAssets;
  readonly participants: ReadonlyMap<string, Participant>;
  readonly description?: ClientStatistics;
}

/** Throws unless these clients can take part, and may. Returns the method as they must run it, with the site's ledger. */
export async function assertCanParticipate(
  instance: MethodInstance,
  { runId, participants }: Pick<PreparedJob, 'runId' | 'participants'>,
  policy?: SitePolicy,
) {
  await policy?.checkInstance(instance, runId);
  for (const participant of participants.values()) participant.assertDataFits(instance);
  return policy?.withLedger(instance, runId) ?? instance;
}

async function assertFitsMemory(instance: MethodInstance, participants: readonly Participant[], engine: Engine) {
  const { estimateMemory } = getJobAdapter(instance.job);
  for (const { group, dataset } of participants) {
    const need = await estimateMemory?.(getGroupModel(instance, group), dataset.train, true);
    need?.check(engine.settings.memoryBytes);
  }
}

/** Resolves the job that a server offers. Whatever paths it has are dropped, and it can name only code that this process has. */
export async function resolveOffer(offer: GetJobResponse, plugins: JobSetupOptions['plugins'], source: AssetSource) {
  if (!RUN_ID.test(offer.runId)) throw new CoveyError('failed', 'The server sent a malformed run id.');
  const offered = await resolveJob(JSON.parse(offer.jobJson), plugins).catch((error) => {
    throw inputError(
      `This client cannot run the server's job. It may need an upgrade or a --plugin. ${getErrorMessage(error)}`,
    );
  });
  const job = omitPaths(offered.job);
  return {
    resolved: { ...offered, job },
    /** Downloads what the models of these groups need. */
    fetchAssets: (groups: readonly (string | undefined)[], downloadLater?: AssetDownloader['downloadLater']) =>
      getJobAdapter(job).fetchAssets(job, offer, groups, { ...createAssetDownloader(source), downloadLater }),
  };
}

/** Gets ready for the job that a server offers. A checkpoint's weights are downloaded only once nothing speaks against it. */
export async function prepareJob(
  offer: GetJobResponse,
  options: JobSetupOptions,
  source: AssetSource,
): Promise<PreparedJob> {
  const { runId, jobJson } = offer;
  const { resolved, fetchAssets } = await resolveOffer(offer, options.plugins, source);
  const { job } = resolved;
  options.policy?.checkJob(job);

  const prepared = await options.prepare(resolved, runId);
  const participants = new Map(prepared.participants.map((participant) => [participant.id, participant]));
  const adapter = getJobAdapter(job);
  const weights: Parameters<AssetDownloader['download']>[] = [];
  const groups = prepared.participants.map(({ group }) => group);
  const assets = await fetchAssets(groups, async (asset, what) => void weights.push([asset, what]));
  // If there is no schema to agree on, a record that does not fit is found before the server counts on this client.
  const unchecked = adapter.fixedSchema && instantiateMethod(resolved, adapter.fixedSchema, assets);
  const instance = unchecked && (await assertCanParticipate(unchecked, { runId, participants }, options.policy));
  if (instance && options.engine) await assertFitsMemory(instance, prepared.participants, options.engine);
  const description = sharesDataStatistics(job) ? prepared.description : undefined;
  if (options.approve) {
    const [{ dataset }] = prepared.participants;
    const explanation = explainPrivacy(
      instance ?? instantiateMethod(resolved, adapter.estimateSchema(job, dataset), assets),
    );
    const dataSummary = description && summarizeDescription(description);
    if (!(await options.approve({ ...explanation, runId, examples: dataset.train.labels.length, dataSummary })))
      throw new JobDeclinedError('it was not approved');
  }
  await prepared.onAccepted?.();
  for (const [asset, what] of weights) await createAssetDownloader(source).download(asset, what);
  return {
    runId,
    jobJson,
    resolved,
    instance,
    // Opened again, now that the weights are there.
    assets: instance || weights.length === 0 ? assets : await fetchAssets(groups),
    participants,
    description,
  };
}
