import * as z from 'zod';
import { anonymizerSettingsSchema, createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import type { RankingDataset } from '../../datasets/ranking/dataset.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import type { Plugin } from '../../federation/contract.js';
import { parseInvitation } from '../../federation/invitation.js';
import type { Job } from '../../federation/job.js';
import type { DataContext } from '../../jobs/data-reading-context.js';
import { resolveJob } from '../../jobs/resolve.js';
import { type BackendName, backendChoices } from '../../kernels/backend.js';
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
import type { ParticipantOptions } from '../runtime/participant.js';
import { fetchLatestModel, type SiteEvent, type SiteOptions, serveSite } from '../runtime/site.js';
import { staticSource } from '../runtime/static-source.js';
import type { ClientStorage } from '../state/storage.js';
import { AppExamples } from './app-examples.js';
import { ClientModelStore, parseRankingRecords } from './model-store.js';
import type { AnonymizeOptions, CompleteOptions, Example, ModelChoice, RankOptions, RouteOptions } from './types.js';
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
  threads: positiveInt.max(256).default(1),
});

/** Engines in a row that may be lost with no reply accepted between them. */
const MAX_ENGINE_LOSSES = 3;

/** The part of a client that lives in its worker. */
class ClientWorker implements WorkerCalls {
  #settings!: WorkerSettings;
  #models!: ClientModelStore;
  #file: FileSource | undefined;
  #examples!: AppExamples;
  #engine: Promise<Engine> | undefined;
  /** The app's own language model, once it has been imported. */
  #localLlm: LanguageModel | undefined;
  #engineLosses = 0;
  #session = new AbortController();
  /** A session begins when the one before has stopped. */
  readonly #sessionMutex = new Mutex();
  readonly #pendingApprovals = new Map<string, (approved: boolean) => void>();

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
    return this.#sessionMutex.runExclusive(() =>
      this.platform.withStateLock(state, async () => {
        for (this.#engineLosses = 0; ; this.#engineLosses++) {
          try {
            return await this.#withEngine(async (engine) =>
              this.#serve({ ...siteOptions, signal, engine: await engine() }, needsApproval),
            );
          } catch (error) {
            if (packError(error).code !== 'lost' || this.#engineLosses === MAX_ENGINE_LOSSES) throw error;
            this.#emit({ event: 'warning', message: `${packError(error).message} The engine is started again.` });
          }
        }
      }),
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
    return this.#withEngine((engine) => this.#models.predict(engine, examples, options));
  }

  complete(prompts: readonly string[], options: CompleteOptions) {
    return this.#withEngine((engine) => this.#models.complete(engine, prompts, options));
  }

  rank(queries: readonly Example[], options: RankOptions) {
    return this.#withEngine((engine) =>
      this.#models.rank(engine, queries, (job) => this.#loadLocalRecords(job), options),
    );
  }

  anonymize(input: readonly string[], options: AnonymizeOptions) {
    const texts = parseSettings(z.array(z.string()), input, ['texts']);
    const anonymizeOptions = parseSettings(anonymizerSettingsSchema, options);
    return this.#withEngine(async (engine) =>
      createAnonymizer(await this.#openLocalModels('intent-anony', engine), anonymizeOptions)(texts),
    );
  }

  route(questions: readonly Example[], { context, ...options }: RouteOptions) {
    return this.#withEngine(async (engine) => {
      const { routeQuestions, routingSchema } = await import('../../applications/rag-router/routing.js');
      const localModels = await this.#openLocalModels('pre-route', engine);
      const documents = context
        ? parseRankingRecords(context, 'Context')
        : await this.#loadLocalRecords(localModels.trained?.job ?? (await resolveJob({ method: 'pre-route' })).job);
      return routeQuestions(
        localModels,
        parseRankingRecords(questions, 'Question'),
        documents,
        parseSettings(routingSchema, options),
      );
    });
  }

  #loadPlugins(): Promise<Plugin[]> {
    return this.platform.loadPlugins(this.#settings.plugins);
  }

  async #getSiteResources() {
    const { assets, openEncoder, dial } = this.platform;
    const storage = this.platform.openStorage(this.#settings.state);
    return { storage, assets, openEncoder, dial, plugins: await this.#loadPlugins() };
  }

  readonly #saveModel: NonNullable<ParticipantOptions['onModel']> = async (kind, ...model) => {
    await this.#models.save(kind, ...model);
    this.#emit({ event: 'model', kind });
  };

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

  async #openLocalModels(
    application: Parameters<ClientModelStore['openApplicationModel']>[0] | undefined,
    engine: () => Promise<Engine>,
  ) {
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
    },
    needsApproval: boolean,
  ) {
    const { platform } = this;
    const warn = (message: string) => this.#emit({ event: 'warning', message });
    await serveSite({
      ...siteOptions,
      own: await this.#openLocalModels(siteOptions.policy?.anonymize && 'intent-anony', async () => siteOptions.engine),
      ...(await this.#getSiteResources()),
      watchModels: () => this.#saveModel,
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
        if (shared) await this.#saveModel('shared', instance, participant.group, shared);
        this.#emit({ event: 'finished', method: instance.job.method.name, rounds: instance.job.rounds });
      },
    });
  }

  /** An engine that is lost, or could not open, is not used again. */
  async #withEngine<T>(work: (engine: () => Promise<Engine>) => Promise<T>): Promise<T> {
    const { backend, threads } = parseSettings(settingsSchema, this.#settings);
    let usedEngine: Promise<Engine> | undefined;
    const open = async () => {
      const engine = await this.platform.openEngine({ backend, threads });
      this.#emit({ event: 'engine', backend: engine.info.name as BackendName, device: engine.info.device });
      return engine;
    };
    try {
      return await work(() => {
        this.#engine ??= open();
        usedEngine = this.#engine;
        return usedEngine;
      });
    } catch (error) {
      const engine = await usedEngine?.catch(() => undefined);
      if (usedEngine && usedEngine === this.#engine && (!engine || packError(error).code === 'lost')) {
        this.#engine = undefined;
        await engine?.close();
      }
      throw error;
    }
  }

  #forwardEvent(event: SiteEvent): void {
    if (event.event === 'accepted') this.#engineLosses = 0;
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
