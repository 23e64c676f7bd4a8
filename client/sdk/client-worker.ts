import * as z from 'zod';
import { anonymizerSettingsSchema, createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import type { RankingDataset } from '../../datasets/ranking/dataset.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import type { Plugin } from '../../federation/contract.js';
import { parseInvitation } from '../../federation/invitation.js';
import type { Job } from '../../federation/job.js';
import type { DataContext } from '../../jobs/data-reading-context.js';
import { resolveJob } from '../../jobs/resolve.js';
import { type BackendInfo, type BackendName, backendChoices } from '../../kernels/backend.js';
import type { Engine } from '../../kernels/engine.js';
import type { EngineOptions } from '../../kernels/engine-settings.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { AssetStore } from '../../shared/assets.js';
import { onAbort } from '../../shared/async/abort.js';
import { Mutex } from '../../shared/async/mutex.js';
import { inputError, packError } from '../../shared/errors.js';
import { parseSettings } from '../../shared/settings.js';
import type { ChatPlatform } from '../chat/endpoint.js';
import { openChat, parseChatOptions } from '../chat/open-chat.js';
import { policySchema } from '../policy/policy.js';
import { fetchLatestModel, type SiteEvent, type SiteOptions, serveSite } from '../runtime/site.js';
import { staticSource } from '../runtime/static-source.js';
import type { ClientStorage } from '../state/storage.js';
import { AppExamples } from './app-examples.js';
import { LocalScorer } from './local-scorer.js';
import { ClientModelStore, parseRankingRecords } from './model-store.js';
import type { AnonymizeOptions, Example, ModelChoice, RankOptions, RouteOptions } from './types.js';
import type {
  FileSource,
  MessageFromWorker,
  MessageToWorker,
  WorkerCalls,
  WorkerEvent,
  WorkerSettings,
} from './worker-messages.js';

/** All that differs between Node and a browser. */
export interface ClientPlatform extends Pick<SiteOptions, 'dial' | 'openEncoder'>, Pick<ChatPlatform, 'fetch'> {
  readonly assets: AssetStore;
  openStorage(state: string): ClientStorage;
  /** Holds the state during `work`, or throws if another client has it. */
  withStateLock(state: string, work: () => Promise<void>): Promise<void>;
  openEngine(options: EngineOptions): Promise<Engine>;
  readFile(source: FileSource, context: DataContext): Promise<Dataset<AnyRows> & { digest: string }>;
  openLanguageModel?(from: string): Promise<LanguageModel>;
  loadPlugins(locations: readonly string[]): Promise<Plugin[]>;
}

const positiveInt = z.int().positive();
const settingsSchema = z.object({
  shape: z.tuple([positiveInt, positiveInt, positiveInt]).optional(),
  columns: z.array(z.string()).min(1).optional(),
  backend: z.enum(backendChoices).default('auto'),
  threads: positiveInt.max(256).optional(),
  memory: z.union([z.string(), z.number()]).optional(),
});

/** The part of a client that lives in its worker. */
class ClientWorker implements WorkerCalls {
  #settings!: WorkerSettings;
  #models!: ClientModelStore;
  #file: FileSource | undefined;
  #examples!: AppExamples;
  #engine: Promise<Engine> | undefined;
  /** The app's own language model, once it has been imported. */
  #localLlm: LanguageModel | undefined;
  #session = new AbortController();
  /** A session begins when the one before has stopped. */
  readonly #sessionMutex = new Mutex();
  readonly #pendingApprovals = new Map<string, (approved: boolean) => void>();
  readonly #completions = new Map<number, AbortController>();

  constructor(
    private readonly platform: ClientPlatform,
    private readonly post: (message: MessageFromWorker) => void,
  ) {}

  configure(settings: WorkerSettings): void {
    this.#settings = settings;
    const storage = this.platform.openStorage(settings.state);
    // Examples are added also between joins, when the state as a whole is not locked.
    this.#examples = new AppExamples(settings, storage.openStore('examples', 'files'), (work) =>
      this.platform.withStateLock(`${settings.state}/examples`, work),
    );
    this.#models = new ClientModelStore(storage.openStore('models'), this.platform, settings, () =>
      this.#loadPlugins(),
    );
  }

  useFile(source: FileSource): void {
    this.#file = source;
  }

  add(examples: readonly Example[]): void {
    this.#examples.add(examples);
  }

  openExamples(capacity: number): Promise<number> {
    return this.#examples.open(capacity);
  }

  stage(examples: readonly Example[]): Promise<void> {
    return this.#examples.stored.stage(examples);
  }

  addStaged(): number {
    const { stored } = this.#examples;
    stored.addStaged();
    return stored.end - stored.first;
  }

  saveExamples(): Promise<void> {
    return this.#examples.stored.save();
  }

  clearExamples(): Promise<void> {
    return this.#examples.clear();
  }

  join(...[invitation, options, needsApproval]: Parameters<WorkerCalls['join']>): Promise<void> {
    this.#session = new AbortController();
    const { signal } = this.#session;
    const { state } = this.#settings;
    const siteOptions = {
      ...options,
      invitation: parseInvitation(String(invitation)),
      policy: parseSettings(policySchema, options.policy ?? {}, ['policy']),
    };
    if (siteOptions.policy.anonymize?.model)
      throw inputError('policy.anonymize.model: an app uses the model that its client has trained. Leave it out.');
    if (siteOptions.policy.anonymize?.entities)
      throw inputError('policy.anonymize.entities: only "covey client" can run an entity model. Leave it out.');
    return this.#sessionMutex.runExclusive(() =>
      this.platform.withStateLock(state, async () =>
        this.#serve({ ...siteOptions, signal, engine: await this.#getEngine() }, needsApproval),
      ),
    );
  }

  async fetchModel(...[invitation, options]: Parameters<WorkerCalls['fetchModel']>) {
    const access = { ...options, ...(await this.#getSiteResources()), invitation: parseInvitation(String(invitation)) };
    const { round, instance, group, weights } = await fetchLatestModel(access);
    await this.#saveModel('shared', instance, group, { weights });
    return { round };
  }

  decide(runId: string, approved: boolean): void {
    this.#pendingApprovals.get(runId)?.(approved);
  }

  leave(): void {
    this.#session.abort();
  }

  predict(examples: readonly Example[], options: ModelChoice) {
    return this.#models.predict(this.#getEngine, examples, options);
  }

  predictFile(...[source, options]: Parameters<WorkerCalls['predictFile']>) {
    return this.#models.predictFile(this.#getEngine, source, options);
  }

  describeModel(options: ModelChoice) {
    return this.#models.describe(options);
  }

  exportModel(...[options]: Parameters<WorkerCalls['exportModel']>) {
    return this.#models.export(options);
  }

  async complete(...[id, prompts, options, streams]: Parameters<WorkerCalls['complete']>) {
    const cancel = new AbortController();
    const onText = streams ? (text: string) => this.post({ completion: id, text }) : undefined;
    this.#completions.set(id, cancel);
    try {
      return await this.#models.complete(this.#getEngine, prompts, { ...options, signal: cancel.signal, onText });
    } finally {
      this.#completions.delete(id);
    }
  }

  cancelCompletion(id: number): void {
    this.#completions.get(id)?.abort();
  }

  rank(queries: readonly Example[], options: RankOptions) {
    return this.#models.rank(this.#getEngine, queries, (job) => this.#loadLocalRecords(job), options);
  }

  async anonymize(input: readonly string[], options: AnonymizeOptions) {
    const texts = parseSettings(z.array(z.string()), input, ['texts']);
    const anonymizeOptions = parseSettings(anonymizerSettingsSchema, options);
    return createAnonymizer(await this.#openLocalModels('intent-anony'), anonymizeOptions)(texts);
  }

  async route(questions: readonly Example[], { context, ...options }: RouteOptions) {
    const { routeQuestions, routingSchema } = await import('../../applications/rag-router/routing.js');
    const localModels = await this.#openLocalModels('pre-route');
    const documents = context
      ? parseRankingRecords(context, 'Context')
      : await this.#loadLocalRecords(localModels.trained?.job ?? (await resolveJob({ method: 'pre-route' })).job);
    return routeQuestions(
      localModels,
      parseRankingRecords(questions, 'Question'),
      documents,
      parseSettings(routingSchema, options),
    );
  }

  #loadPlugins(): Promise<Plugin[]> {
    return this.platform.loadPlugins(this.#settings.plugins);
  }

  async #getSiteResources() {
    const { assets, openEncoder, dial } = this.platform;
    const storage = this.platform.openStorage(this.#settings.state);
    return { storage, assets, openEncoder, dial, plugins: await this.#loadPlugins() };
  }

  async #saveModel(...[kind, ...model]: Parameters<ClientModelStore['save']>) {
    await this.#models.save(kind, ...model);
    this.#emit({ event: 'model', kind });
  }

  /** The client's own records, for a ranking model. */
  async #loadLocalRecords(job: Job) {
    if (!this.#file) {
      const { examples, rejected } = this.#examples.list();
      return parseRankingRecords(examples, 'Example', rejected);
    }
    const { train } = await this.platform.readFile(this.#file, {
      job,
      plugins: await this.#loadPlugins(),
      extensions: [],
    });
    return (train as RankingDataset).records;
  }

  async #openLocalModels(application: Parameters<ClientModelStore['openApplicationModel']>[0] | undefined) {
    const engine = this.#getEngine;
    const { llm } = this.#settings;
    const { openLanguageModel, fetch } = this.platform;
    const openLocal = async (from: string) => {
      this.#localLlm ??= await openLanguageModel?.(from);
      return this.#localLlm as LanguageModel;
    };
    const chat =
      llm === undefined
        ? undefined
        : await openChat(parseChatOptions(llm, 'llm'), engine, openLanguageModel && openLocal, { fetch });
    return { engine, chat, trained: application && (await this.#models.openApplicationModel(application)) };
  }

  async #serve(
    siteOptions: Pick<SiteOptions, 'invitation' | 'engine' | 'name' | 'group' | 'policy' | 'once'> & {
      signal: AbortSignal;
      score?: boolean;
    },
    needsApproval: boolean,
  ) {
    const { platform } = this;
    const warn = (message: string) => this.#emit({ event: 'warning', message });
    const scorer = siteOptions.score ? new LocalScorer(siteOptions, (event) => this.#emit(event)) : undefined;
    await serveSite({
      ...siteOptions,
      own: await this.#openLocalModels(siteOptions.policy?.anonymize && 'intent-anony'),
      ...(await this.#getSiteResources()),
      watchModels: () => async (kind, instance, group, model, context) => {
        await this.#saveModel(kind, instance, group, model);
        await scorer?.score(kind, instance, group, model, context);
      },
      onMissedEnd: ({ instance, group, weights }) => this.#saveModel('shared', instance, group, { weights }),
      read: async (resolved, name) =>
        this.#file
          ? staticSource(await platform.readFile(this.#file, resolved), resolved.job, name)
          : this.#examples.createSource(resolved.job, name, warn),
      approve: needsApproval
        ? (proposal) =>
            new Promise<boolean>((resolve, reject) => {
              this.#pendingApprovals.set(proposal.runId, resolve);
              onAbort(siteOptions.signal, () => reject(siteOptions.signal.reason));
              this.post({ proposal });
            })
        : undefined,
      onEvent: (event) => this.#forwardEvent(event),
      onEnd: async ({ instance, participant, shared }) => {
        const { group, dataset: data, committedRound: round } = participant;
        if (shared) {
          await this.#saveModel('shared', instance, group, shared);
          await scorer?.score('shared', instance, group, shared, { round, data, isFinal: true });
        }
        this.#emit({ event: 'finished', method: instance.job.method.name, rounds: instance.job.rounds });
      },
    });
  }

  /** The engine opens when it is first needed. If that fails, the next call tries again. */
  readonly #getEngine = (): Promise<Engine> => {
    this.#engine ??= this.#openEngine().catch((error) => {
      this.#engine = undefined;
      throw error;
    });
    return this.#engine;
  };

  async #openEngine(): Promise<Engine> {
    const { backend, threads, memory } = parseSettings(settingsSchema, this.#settings);
    const engine = await this.platform.openEngine({ backend, threads, memory });
    const announce = ({ name, device, advice }: BackendInfo) =>
      this.#emit({ event: 'engine', backend: name as BackendName, device, ...(advice && { advice }) });
    announce(engine.info);
    engine.onReopen = announce;
    return engine;
  }

  #forwardEvent(event: SiteEvent): void {
    if (event.event === 'notice') this.#emit({ event: 'warning', message: event.message });
    else
      this.#emit(
        event.event === 'connected'
          ? { event: 'connected', method: event.job.method.name, rounds: event.job.rounds }
          : event,
      );
  }

  #emit(emitted: WorkerEvent): void {
    this.post({ emitted });
  }
}

/** Returns the function to hand each of the app's messages to. */
export function createWorkerHandler(
  platform: ClientPlatform,
  post: (message: MessageFromWorker) => void,
): (message: MessageToWorker) => Promise<void> {
  const worker = new ClientWorker(platform, post);
  return async ({ id, call, args }) => {
    try {
      post({ id, value: await Reflect.apply(worker[call], worker, args) });
    } catch (error) {
      post({ id, error: packError(error) });
    }
  };
}
