import { Mutex } from '../shared/async/mutex.js';
import { isEngineLost } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { mapValues, pickBy } from '../shared/objects.js';
import {
  countElements,
  describeSpec,
  isTensor,
  type MappedTensor,
  sameSpec,
  type TensorSpec,
  type Tensors,
  withData,
} from '../shared/tensor/tensor.js';
import { type Backend, type BackendInfo, readStores } from './backend.js';
import type { Compute, TraceKey, Variables, Workspace } from './compute.js';
import { type EngineOptions, type EngineSettings, LARGE_MODEL_VALUES } from './engine-settings.js';
import { bindSizes, type Graph, type ValueType } from './graph/ir.js';
import { resolveShape, type Shape } from './graph/shape.js';
import { type InputTypes, type StepBody, traceStep } from './graph/trace.js';
import { ReadGatherer } from './read-gatherer.js';

interface TracedStep {
  readonly graph: Graph;
  readonly text: string;
  /** The variables that have symbolic dimensions, such as a key-value cache. */
  readonly resizable: readonly { name: string; shape: Shape }[];
}

function toTracedStep(graph: Graph): TracedStep {
  const resizable = graph.nodes.flatMap(({ op, shape }) =>
    op.kind === 'variable' && shape.some((dim) => typeof dim !== 'number') ? [{ name: op.name, shape }] : [],
  );
  return { graph, text: JSON.stringify(graph), resizable };
}

const MAX_CACHED_PROGRAMS = 32;

/** What a workspace's programs are compiled for. Either may change their bits. */
interface ProgramSettings {
  readonly threads?: number;
  readonly memoryBytes?: number;
}

interface ScopeOptions extends Pick<EngineSettings, 'largeModelThreads' | 'memoryBytes'> {
  readonly signal?: AbortSignal;
}

/** Runs steps on one open back end, and keeps compiled programs from one task to the next. */
export class StepRunner {
  readonly #backend: Backend;
  /** By their settings and the graph's text, least recently used first. */
  readonly #programs = new Map<string, number>();
  /** The latest traced step for each `TraceKey.of`. Tracing costs as much as a few steps on a small batch. */
  readonly #traceCache = new WeakMap<object, { signature: string; traced: TracedStep }>();
  #nextHandle = 0;
  /** A back end takes one call at a time, however many scopes are open. */
  readonly #mutex = new Mutex();
  readonly #gatherer: ReadGatherer | undefined;
  #openScopes = 0;
  #isRetired = false;
  #isLost = false;
  #closed: Promise<void> | undefined;

  constructor(backend: Backend, { gathersReads }: Pick<EngineOptions, 'gathersReads'>) {
    this.#backend = backend;
    if (!gathersReads) return;
    this.#gatherer = new ReadGatherer(
      (reads) => this.#call(() => readStores(backend, reads)),
      () => this.#openScopes,
    );
  }

  get info(): BackendInfo {
    return this.#backend.info;
  }

  /** Whether a new scope needs another back end. */
  get isSpent(): boolean {
    return this.#isLost || this.#isRetired;
  }

  /** Runs `work`, then frees all that it loaded. */
  async scope<T>(work: (load: Compute['load']) => Promise<T>, options: ScopeOptions): Promise<T> {
    const { largeModelThreads, memoryBytes, signal } = options;
    const stores: number[] = [];
    const load = async (variables: Variables) => {
      const store = this.#nextHandle++;
      stores.push(store);
      const isLarge = total(Object.values(variables).map(({ shape }) => countElements(shape))) >= LARGE_MODEL_VALUES;
      const threads = isLarge ? largeModelThreads : undefined;
      const workspace = this.#createWorkspace(store, { threads, memoryBytes }, signal);
      await workspace.write(variables);
      return workspace;
    };
    this.#openScopes++;
    try {
      return await work(load);
    } finally {
      await this.#endScope(stores);
    }
  }

  /** Closes the back end as soon as no scope is using it. */
  async retire(): Promise<void> {
    if (this.#isRetired) return;
    this.#isRetired = true;
    if (this.#openScopes === 0) await this.close();
  }

  close(): Promise<void> {
    this.#closed ??= this.#call(() => this.#backend.close());
    return this.#closed;
  }

  async #endScope(stores: readonly number[]): Promise<void> {
    try {
      for (const store of stores) if (!this.#isLost) await this.#call(() => this.#backend.release(store));
    } finally {
      this.#openScopes--;
      this.#gatherer?.flushIfComplete();
      if (this.#isRetired && this.#openScopes === 0) await this.close();
    }
  }

  async #call<T>(call: () => Promise<T>): Promise<T> {
    try {
      return await this.#mutex.runExclusive(call);
    } catch (error) {
      if (isEngineLost(error)) this.#isLost = true;
      throw error;
    }
  }

  #createWorkspace(store: number, settings: ProgramSettings, signal?: AbortSignal): Workspace {
    const backend = this.#backend;
    /** The concrete types of the variables that the back end holds. */
    const specs: Record<string, TensorSpec> = {};
    /** The types that a trace sees. They may have symbolic dimensions, and include mapped tensors. */
    const types: Record<string, ValueType | MappedTensor> = {};
    return {
      step: <Inputs extends InputTypes, Output extends string>(
        inputs: Inputs,
        body: StepBody<Inputs, Output>,
        traceKey?: TraceKey,
      ) => {
        const runTrace = () => toTracedStep(traceStep(types, inputs, body, backend.fusedOps));
        const traced = traceKey
          ? this.#getOrTrace(traceKey, [types, mapValues(inputs, ({ dtype, shape }) => [dtype, shape])], runTrace)
          : runTrace();
        const { graph, text, resizable } = traced;
        const key = `${JSON.stringify(settings)} ${text}`;
        return (values) =>
          this.#call(async () => {
            signal?.throwIfAborted();
            const sizes = resizable.length ? bindSizes(graph, values) : {};
            for (const { name, shape } of resizable) {
              if (String(resolveShape(shape, sizes)) !== String(specs[name].shape))
                throw new RangeError(`"${name}" is ${describeSpec(specs[name])}, which does not fit the step's inputs`);
            }
            return backend.run(await this.#getOrCompile(key, graph, settings), store, values);
          });
      },
      write: async (variables) => {
        const tensors = pickBy(variables, isTensor) as Tensors;
        for (const [name, { dtype, shape, role }] of Object.entries(tensors)) {
          if (name in specs && !sameSpec(specs[name], { dtype, shape })) {
            throw new RangeError(`"${name}" is ${describeSpec(specs[name])}, not ${describeSpec({ dtype, shape })}`);
          }
          specs[name] ??= { dtype, shape, role };
        }
        Object.assign(
          types,
          mapValues(variables, (variable, name) => (name in tensors ? specs[name] : variable)),
        );
        await this.#call(() => backend.write(store, tensors));
      },
      allocate: (requestedTypes, sizes) => {
        const sized = mapValues(requestedTypes, ({ dtype, shape }) => ({ dtype, shape: resolveShape(shape, sizes) }));
        Object.assign(types, requestedTypes);
        Object.assign(specs, sized);
        return this.#call(() => backend.allocate(store, sized));
      },
      selectRows: async (names, rows) => {
        for (const name of names) {
          if (typeof types[name].shape[0] === 'number') throw new RangeError(`"${name}" has a fixed number of rows`);
          if (rows.length === 0 || !rows.every((row) => row >= 0 && row < specs[name].shape[0]))
            throw new RangeError(`Cannot take the rows [${rows}] of ${describeSpec(specs[name])}`);
        }
        for (const name of names) specs[name] = { ...specs[name], shape: specs[name].shape.with(0, rows.length) };
        await this.#call(() => backend.selectRows(store, names, rows));
      },
      read: async (names = Object.keys(specs)) => {
        const tensors = await this.#read(store, names);
        return mapValues(tensors, ({ data }, name) => withData(specs[name], data));
      },
    };
  }

  #read(store: number, names: readonly string[]): Promise<Tensors> {
    const readAlone = () => this.#call(() => this.#backend.read(store, names));
    // One store's failure fails the whole gathered read, and must not cost the others their results.
    return this.#gatherer ? this.#gatherer.read({ store, names }).catch(readAlone) : readAlone();
  }

  #getOrTrace({ of, settings }: TraceKey, types: unknown, runTrace: () => TracedStep): TracedStep {
    const signature = JSON.stringify([settings, types]);
    const cached = this.#traceCache.get(of);
    const traced = cached?.signature === signature ? cached.traced : runTrace();
    this.#traceCache.set(of, { signature, traced });
    return traced;
  }

  async #getOrCompile(key: string, graph: Graph, { threads, memoryBytes }: ProgramSettings): Promise<number> {
    let program = this.#programs.get(key);
    if (program === undefined) {
      program = this.#nextHandle++;
      await this.#backend.compile(program, graph, threads, memoryBytes);
    }
    this.#programs.delete(key);
    this.#programs.set(key, program);
    if (this.#programs.size > MAX_CACHED_PROGRAMS) {
      const [[oldest, handle]] = this.#programs;
      this.#programs.delete(oldest);
      await this.#backend.release(handle);
    }
    return program;
  }
}
