import * as z from 'zod';
import type { Holdings } from '../../datasets/ranking/holdings.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { type BackendChoice, type BackendName, backendChoices } from '../../kernels/backend.js';
import type { Engine } from '../../kernels/engine.js';
import type { Plugin } from '../../methods/contract.js';
import { anonymizerOf, termsSchema } from '../../methods/intent-anony/open.js';
import { type Job, jobSchema } from '../../methods/job.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Assets } from '../../shared/assets.js';
import { inputError, packError } from '../../shared/errors.js';
import { parseInvitation } from '../../shared/invitation.js';
import { parseSettings } from '../../shared/settings.js';
import { onAbort, Turns } from '../../shared/turns.js';
import { chatOptionsOf, openChat } from '../chat/options.js';
import type { Home } from '../home.js';
import { policySchema } from '../policy.js';
import { type SiteEvent, type SiteOptions, serveSite } from '../site.js';
import { fixedSupply } from '../supply.js';
import { growingSupply } from './growing.js';
import type { Calls, Emitted, FromWorker, Settings, Source, ToWorker } from './messages.js';
import { Models, recordsIn } from './models.js';
import type { AnonymizeOptions, CompleteOptions, Example, ModelChoice, RankOptions, RouteOptions } from './types.js';

/** All that differs between Node and a browser. */
export interface Platform extends Pick<SiteOptions, 'dial' | 'openEncoder'> {
  readonly assets: Assets;
  home(state: string): Home;
  /** Holds the state during `work`, or throws if another client has it. */
  claim(state: string, work: () => Promise<void>): Promise<void>;
  openEngine(choice: BackendChoice, threads: number): Promise<Engine>;
  readFile(source: Source, job: Job): Promise<Dataset<AnyRows>>;
  openLanguageModel?(from: string): Promise<LanguageModel>;
  loadPlugins(locations: readonly string[]): Promise<Plugin[]>;
}

const size = z.int().positive();
const settingsSchema = z.object({
  shape: z.tuple([size, size, size]).optional(),
  columns: z.array(z.string()).min(1).optional(),
  backend: z.enum(backendChoices).default('auto'),
  threads: size.max(256).default(1),
});

/** Engines in a row that may be lost with no reply accepted between them. */
const MAX_LOSSES = 3;

/** The part of a client that lives in its worker. */
class Resident implements Calls {
  #settings!: Settings;
  #models!: Models;
  #file: Source | undefined;
  readonly #examples: Example[] = [];
  /** The places of those that a run could not take. */
  readonly #leftOut = new Set<number>();
  #engine: Promise<Engine> | undefined;
  /** The app's own language model, once it has been imported. */
  #local: LanguageModel | undefined;
  #losses = 0;
  #visit = new AbortController();
  /** A visit begins when the one before has stopped. */
  readonly #visits = new Turns();
  readonly #deciding = new Map<string, (approved: boolean) => void>();

  constructor(
    private readonly platform: Platform,
    private readonly post: (message: FromWorker) => void,
  ) {}

  configure(settings: Settings): void {
    this.#settings = settings;
    this.#models = new Models(this.platform.home(settings.state).shelf('models'), this.platform, settings);
  }

  useFile(source: Source): void {
    this.#file = source;
  }

  add(examples: readonly Example[]): void {
    this.#examples.push(...examples);
  }

  join(...[invitation, options, asks]: Parameters<Calls['join']>): Promise<void> {
    this.#visit = new AbortController();
    const { signal } = this.#visit;
    const { state } = this.#settings;
    const terms = {
      ...options,
      invitation: parseInvitation(String(invitation)),
      policy: parseSettings(policySchema, options.policy ?? {}, ['policy']),
    };
    if (terms.policy.anonymize?.model)
      throw inputError('policy.anonymize.model: an app uses the model that its client has trained. Leave it out.');
    return this.#visits.take(() =>
      this.platform.claim(state, async () => {
        for (this.#losses = 0; ; this.#losses++) {
          try {
            return await this.#withEngine(async (engine) =>
              this.#serve({ ...terms, signal, engine: await engine() }, asks),
            );
          } catch (error) {
            if (packError(error).code !== 'lost' || this.#losses === MAX_LOSSES) throw error;
            this.#emit({ event: 'warning', message: `${packError(error).message} The engine is started again.` });
          }
        }
      }),
    );
  }

  decide(runId: string, approved: boolean): void {
    this.#deciding.get(runId)?.(approved);
  }

  leave(): void {
    this.#visit.abort();
  }

  predict(examples: readonly Example[], options: ModelChoice) {
    return this.#withEngine((engine) => this.#models.predict(engine, examples, options));
  }

  complete(prompts: readonly string[], options: CompleteOptions) {
    return this.#withEngine((engine) => this.#models.complete(engine, prompts, options));
  }

  rank(queries: readonly Example[], options: RankOptions) {
    return this.#withEngine((engine) => this.#models.rank(engine, queries, (job) => this.#held(job), options));
  }

  anonymize(given: readonly string[], options: AnonymizeOptions) {
    const texts = parseSettings(z.array(z.string()), given, ['texts']);
    const terms = parseSettings(termsSchema, options);
    return this.#withEngine(async (engine) => anonymizerOf(await this.#meansFor('intent-anony', engine), terms)(texts));
  }

  route(questions: readonly Example[], { context, ...options }: RouteOptions) {
    return this.#withEngine(async (engine) => {
      const { route, routingSchema } = await import('../../methods/pre-route/routing.js');
      const means = await this.#meansFor('pre-route', engine);
      const documents = context
        ? recordsIn(context, 'Context')
        : await this.#held(means.trained?.job ?? jobSchema.parse({ model: 'pre-route' }));
      return route(means, recordsIn(questions, 'Question'), documents, parseSettings(routingSchema, options));
    });
  }

  /** The client's own records, for a ranking model. */
  async #held(job: Job) {
    return this.#file
      ? ((await this.platform.readFile(this.#file, job)).train as Holdings).records
      : recordsIn(this.#examples, 'Example', this.#leftOut);
  }

  async #meansFor(tool: Parameters<Models['tool']>[0] | undefined, engine: () => Promise<Engine>) {
    const { llm } = this.#settings;
    const { openLanguageModel } = this.platform;
    const openLocal = async (from: string) => {
      this.#local ??= await openLanguageModel?.(from);
      return this.#local as LanguageModel;
    };
    const chat =
      llm === undefined ? undefined : await openChat(chatOptionsOf(llm, 'llm'), engine, openLanguageModel && openLocal);
    return { engine, chat, trained: tool && (await this.#models.tool(tool)) };
  }

  async #serve(
    terms: Pick<SiteOptions, 'invitation' | 'engine' | 'name' | 'group' | 'policy' | 'once'> & { signal: AbortSignal },
    asks: boolean,
  ) {
    const { platform } = this;
    const settings = this.#settings;
    const warn = (message: string) => this.#emit({ event: 'warning', message });
    const watcher: SiteOptions['watcher'] = async (kind, ...model) => {
      await this.#models.save(kind, ...model);
      this.#emit({ event: 'model', kind });
    };
    await serveSite({
      ...terms,
      own: await this.#meansFor(terms.policy?.anonymize && 'intent-anony', async () => terms.engine),
      home: platform.home(settings.state),
      assets: platform.assets,
      openEncoder: platform.openEncoder,
      plugins: await platform.loadPlugins(settings.plugins),
      dial: platform.dial,
      watcher,
      read: async (job, name) =>
        this.#file
          ? fixedSupply(await platform.readFile(this.#file, job), job, name)
          : growingSupply(this.#examples, settings, job, name, (row, why) => {
              this.#leftOut.add(row);
              warn(`${why} It is left out.`);
            }),
      approve: asks
        ? (proposal) =>
            new Promise<boolean>((resolve, reject) => {
              this.#deciding.set(proposal.runId, resolve);
              onAbort(terms.signal, () => reject(terms.signal.reason));
              this.post({ proposal });
            })
        : undefined,
      onEvent: (event) => this.#pass(event),
      onEnd: async ({ instance, participant, shared }) => {
        if (shared) await watcher('shared', instance, participant.group, shared);
        this.#emit({ event: 'finished', method: instance.job.method.name, rounds: instance.job.rounds });
      },
    });
  }

  /** An engine that is lost, or could not open, is not used again. */
  async #withEngine<T>(work: (engine: () => Promise<Engine>) => Promise<T>): Promise<T> {
    const { backend, threads } = parseSettings(settingsSchema, this.#settings);
    let used: Promise<Engine> | undefined;
    const open = async () => {
      const engine = await this.platform.openEngine(backend, threads);
      this.#emit({ event: 'engine', backend: engine.info.name as BackendName, device: engine.info.device });
      return engine;
    };
    try {
      return await work(() => {
        this.#engine ??= open();
        used = this.#engine;
        return used;
      });
    } catch (error) {
      const engine = await used?.catch(() => undefined);
      if (used && used === this.#engine && (!engine || packError(error).code === 'lost')) {
        this.#engine = undefined;
        await engine?.close();
      }
      throw error;
    }
  }

  #pass(event: SiteEvent): void {
    if (event.event === 'accepted') this.#losses = 0;
    this.#emit(
      event.event === 'connected'
        ? { event: 'connected', method: event.job.method.name, rounds: event.job.rounds }
        : event,
    );
  }

  #emit(emitted: Emitted): void {
    this.post({ emitted });
  }
}

/** Returns the function to hand each of the app's messages to. */
export function serveApp(
  platform: Platform,
  post: (message: FromWorker) => void,
): (message: ToWorker) => Promise<void> {
  const resident = new Resident(platform, post);
  return async ({ id, call, args }) => {
    try {
      post({ id, value: await Reflect.apply(resident[call], resident, args) });
    } catch (error) {
      post({ id, error: packError(error) });
    }
  };
}
