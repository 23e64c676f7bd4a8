import { Mutex } from '../shared/async/mutex.js';
import { mapValues, pickBy } from '../shared/objects.js';
import {
  describeSpec,
  type HostTensor,
  isTensor,
  type MappedTensor,
  sameSpec,
  type TensorSpec,
  type Tensors,
  withData,
} from '../shared/tensor/tensor.js';
import type { Backend, BackendInfo } from './backend.js';
import { bindSizes, type Graph, type ValueType } from './graph/ir.js';
import { resolveShape, type Shape, type Sizes } from './graph/shape.js';
import { type InputTypes, type StepBody, traceStep } from './graph/trace.js';

/** A compiled step. */
export type Step<Inputs extends InputTypes, Output extends string = never> = (
  inputs: Readonly<Record<keyof Inputs, HostTensor>>,
) => Promise<Readonly<Record<Output, HostTensor>>>;

export type Variables = Readonly<Record<string, HostTensor | MappedTensor>>;

/**
 * The key under which a traced step is cached. It must cover all that the body depends on beside its inputs and
 * variables: `of` is an object, such as a model, compared by identity, and `settings` is plain data.
 */
export interface TraceKey {
  readonly of: object;
  readonly settings: unknown;
}

interface TracedStep {
  readonly graph: Graph;
  readonly key: string;
  /** The variables that have symbolic dimensions, such as a key-value cache. */
  readonly resizable: readonly { name: string; shape: Shape }[];
}

function toTracedStep(graph: Graph): TracedStep {
  const resizable = graph.nodes.flatMap(({ op, shape }) =>
    op.kind === 'variable' && shape.some((dim) => typeof dim !== 'number') ? [{ name: op.name, shape }] : [],
  );
  return { graph, key: JSON.stringify(graph), resizable };
}

/** Named variables on the device, and the steps that read and change them. */
export interface Workspace {
  /**
   * Traces `body` now, unless a step with the same `traceKey`, inputs and variables was traced before. It is compiled on its
   * first run, unless the engine has seen the same graph before.
   */
  step<Inputs extends InputTypes, Output extends string = never>(
    inputs: Inputs,
    body: StepBody<Inputs, Output>,
    traceKey?: TraceKey,
  ): Step<Inputs, Output>;
  /** Adds variables, or sets those that exist. */
  write(variables: Variables): Promise<void>;
  /**
   * Adds variables of zeros without sending any, or replaces them. Their shapes may name sizes that a step's inputs also
   * have, so that one compiled step serves caches of any size.
   */
  allocate(types: InputTypes, sizes: Sizes): Promise<void>;
  /** Copies, reorders or drops rows of variables from `allocate`, on the device: row i becomes what row `rows[i]` was. */
  selectRows(names: readonly string[], rows: readonly number[]): Promise<void>;
  /** The current values, each with the role that it was written with. All of them, unless `names` says which. */
  read(names?: readonly string[]): Promise<Tensors>;
}

/** What a method computes with. The runtime frees everything that was loaded when the task ends. */
export interface Compute {
  load(variables: Variables): Promise<Workspace>;
}

const MAX_CACHED_PROGRAMS = 32;

/** Owns a back end, and keeps compiled programs from one task to the next. */
export class Engine {
  readonly #backend: Backend;
  /** By the graph's text, least recently used first. */
  readonly #programs = new Map<string, number>();
  /** The latest traced step for each `TraceKey.of`. Tracing costs as much as a few steps on a small batch. */
  readonly #traceCache = new WeakMap<object, { signature: string; traced: TracedStep }>();
  #nextHandle = 0;
  /** A back end takes one call at a time, however many scopes are open. */
  readonly #mutex = new Mutex();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  get info(): BackendInfo {
    return this.#backend.info;
  }

  /** Runs `work`, then frees all that it loaded. Once `signal` aborts, its next step throws. */
  async scope<T>(work: (compute: Compute) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const stores: number[] = [];
    const load = async (variables: Variables) => {
      const store = this.#nextHandle++;
      stores.push(store);
      const workspace = this.#createWorkspace(store, signal);
      await workspace.write(variables);
      return workspace;
    };
    try {
      return await work({ load });
    } finally {
      for (const store of stores) await this.#mutex.runExclusive(() => this.#backend.release(store));
    }
  }

  close(): Promise<void> {
    return this.#mutex.runExclusive(() => this.#backend.close());
  }

  #createWorkspace(store: number, signal?: AbortSignal): Workspace {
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
        const { graph, key, resizable } = traceKey
          ? this.#getOrTrace(traceKey, [types, mapValues(inputs, ({ dtype, shape }) => [dtype, shape])], runTrace)
          : runTrace();
        return (values) =>
          this.#mutex.runExclusive(async () => {
            signal?.throwIfAborted();
            const sizes = resizable.length ? bindSizes(graph, values) : {};
            for (const { name, shape } of resizable) {
              if (String(resolveShape(shape, sizes)) !== String(specs[name].shape))
                throw new RangeError(`"${name}" is ${describeSpec(specs[name])}, which does not fit the step's inputs`);
            }
            return backend.run(await this.#getOrCompile(key, graph), store, values);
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
        await this.#mutex.runExclusive(() => backend.write(store, tensors));
      },
      allocate: (requestedTypes, sizes) => {
        const sized = mapValues(requestedTypes, ({ dtype, shape }) => ({ dtype, shape: resolveShape(shape, sizes) }));
        Object.assign(types, requestedTypes);
        Object.assign(specs, sized);
        return this.#mutex.runExclusive(() => backend.allocate(store, sized));
      },
      selectRows: async (names, rows) => {
        for (const name of names) {
          if (typeof types[name].shape[0] === 'number') throw new RangeError(`"${name}" has a fixed number of rows`);
          if (rows.length === 0 || !rows.every((row) => row >= 0 && row < specs[name].shape[0]))
            throw new RangeError(`Cannot take the rows [${rows}] of ${describeSpec(specs[name])}`);
        }
        for (const name of names) specs[name] = { ...specs[name], shape: specs[name].shape.with(0, rows.length) };
        await this.#mutex.runExclusive(() => backend.selectRows(store, names, rows));
      },
      read: async (names = Object.keys(specs)) => {
        const tensors = await this.#mutex.runExclusive(() => backend.read(store, names));
        return mapValues(tensors, ({ data }, name) => withData(specs[name], data));
      },
    };
  }

  #getOrTrace({ of, settings }: TraceKey, types: unknown, runTrace: () => TracedStep): TracedStep {
    const signature = JSON.stringify([settings, types]);
    const cached = this.#traceCache.get(of);
    const traced = cached?.signature === signature ? cached.traced : runTrace();
    this.#traceCache.set(of, { signature, traced });
    return traced;
  }

  async #getOrCompile(key: string, graph: Graph): Promise<number> {
    let program = this.#programs.get(key);
    if (program === undefined) {
      program = this.#nextHandle++;
      await this.#backend.compile(program, graph);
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
