import { Mutex } from '../shared/async/mutex.js';
import type { Backend, BackendChoice, BackendInfo, BackendOptions } from './backend.js';
import type { Compute } from './compute.js';
import { type EngineOptions, type EngineSettings, resolveEngineSettings } from './engine-settings.js';
import { StepRunner } from './step-runner.js';

export type { Compute, Step, StepProgress, TraceKey, Variables, Workspace } from './compute.js';

export type OpenBackend = (choice: BackendChoice, options: BackendOptions) => Promise<Backend>;

function toBackendOptions(options: EngineOptions): BackendOptions {
  const { threads, tuning } = resolveEngineSettings(options);
  return { threads, pinnedTuning: tuning, f16: options.f16 };
}

/** Owns a back end, and replaces it when it is lost or a run needs it opened differently. */
export class Engine {
  /** Called with each back end that replaces the first. */
  onReopen: ((info: BackendInfo) => void) | undefined;
  #runner: StepRunner;
  #options: EngineOptions;
  #isClosed = false;
  readonly #reopening = new Mutex();

  /** With no `openBackend`, the engine keeps this back end whatever happens. */
  constructor(
    backend: Backend,
    private readonly initialOptions: EngineOptions = {},
    private readonly openBackend?: OpenBackend,
  ) {
    this.#runner = new StepRunner(backend, initialOptions);
    this.#options = initialOptions;
  }

  static async open(openBackend: OpenBackend, options: EngineOptions): Promise<Engine> {
    return new Engine(await openBackend(options.backend ?? 'auto', toBackendOptions(options)), options, openBackend);
  }

  get info(): BackendInfo {
    return this.#runner.info;
  }

  /** What a run must record to get the same bits again. */
  get settings(): EngineSettings {
    return { ...resolveEngineSettings(this.#options), tuning: this.info.tuning };
  }

  /** Sets the engine up for a run, with the settings that it has recorded, if any. The user's own choices still win. */
  async configure({ f16, defaults = this.initialOptions.defaults }: Pick<EngineOptions, 'f16' | 'defaults'>) {
    const current = toBackendOptions(this.#options);
    this.#options = { ...this.initialOptions, f16, defaults };
    const { threads, pinnedTuning } = toBackendOptions(this.#options);
    const suitsTuning = pinnedTuning === undefined || pinnedTuning === this.info.tuning;
    const suitsArithmetic = Boolean(f16) === Boolean(current.f16);
    const suitsBackend = this.info.name === 'webgpu' ? suitsTuning && suitsArithmetic : threads === current.threads;
    if (!suitsBackend) await this.#reopening.runExclusive(() => this.#reopen(pinnedTuning));
  }

  /** Runs `work`, then frees all that it loaded. Once `signal` aborts, its next step throws. */
  async scope<T>(
    work: (compute: Compute) => Promise<T>,
    signal?: AbortSignal,
    onProgress?: Compute['onProgress'],
  ): Promise<T> {
    await this.#reopening.runExclusive(async () => {
      if (this.#runner.isSpent) await this.#reopen(this.info.tuning);
    });
    const { memoryBytes, largeModelThreads } = this.settings;
    return this.#runner.scope((load) => work({ load, memoryBytes, onProgress }), {
      largeModelThreads,
      memoryBytes,
      signal,
    });
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#reopening.runExclusive(() => this.#runner.close());
  }

  async #reopen(pinnedTuning: string | undefined): Promise<void> {
    if (!this.openBackend || this.#isClosed) return;
    await this.#runner.retire();
    const options = { ...toBackendOptions(this.#options), pinnedTuning };
    this.#runner = new StepRunner(await this.openBackend(this.#options.backend ?? 'auto', options), this.#options);
    this.onReopen?.(this.info);
  }
}
