import { mapValues } from '../shared/records.js';
import { describeSpec, type HostTensor, sameSpec, type TensorSpec, type Tensors, withData } from '../shared/tensor.js';
import { Turns } from '../shared/turns.js';
import type { Backend, BackendInfo } from './backend.js';
import type { Graph } from './graph/ir.js';
import { type InputTypes, type StepBody, traceStep } from './graph/trace.js';

/** A compiled step. */
export type Step<Inputs extends InputTypes, Output extends string = never> = (
  inputs: Readonly<Record<keyof Inputs, HostTensor>>,
) => Promise<Readonly<Record<Output, HostTensor>>>;

/** Named variables on the device, and the steps that read and change them. */
export interface Workspace {
  /** Traces `body` now. It is compiled on its first run, unless the engine has seen the same graph before. */
  step<Inputs extends InputTypes, Output extends string = never>(
    inputs: Inputs,
    body: StepBody<Inputs, Output>,
  ): Step<Inputs, Output>;
  /** Adds variables, or sets those that exist. */
  write(tensors: Tensors): Promise<void>;
  /** The current values, each with the role that it was written with. All of them, unless `names` says which. */
  read(names?: readonly string[]): Promise<Tensors>;
}

/** What a method computes with. The runtime frees everything that was loaded when the task ends. */
export interface Compute {
  load(variables: Tensors): Promise<Workspace>;
}

const MAX_CACHED_PROGRAMS = 32;

/** Owns a back end, and keeps compiled programs from one task to the next. */
export class Engine {
  readonly #backend: Backend;
  /** By the graph's text, least recently used first. */
  readonly #programs = new Map<string, number>();
  #handles = 0;
  /** A back end takes one call at a time, however many scopes are open. */
  readonly #turns = new Turns();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  get info(): BackendInfo {
    return this.#backend.info;
  }

  /** Runs `work`, then frees all that it loaded. Once `signal` aborts, its next step throws. */
  async scope<T>(work: (compute: Compute) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const stores: number[] = [];
    const load = async (variables: Tensors) => {
      const store = this.#handles++;
      stores.push(store);
      const workspace = this.#workspace(store, signal);
      await workspace.write(variables);
      return workspace;
    };
    try {
      return await work({ load });
    } finally {
      for (const store of stores) await this.#turns.take(() => this.#backend.release(store));
    }
  }

  close(): Promise<void> {
    return this.#turns.take(() => this.#backend.close());
  }

  #workspace(store: number, signal?: AbortSignal): Workspace {
    const backend = this.#backend;
    const specs: Record<string, TensorSpec> = {};
    return {
      step: <Inputs extends InputTypes, Output extends string>(inputs: Inputs, body: StepBody<Inputs, Output>) => {
        const graph = traceStep(specs, inputs, body);
        const key = JSON.stringify(graph);
        return (values) =>
          this.#turns.take(async () => {
            signal?.throwIfAborted();
            return backend.run(await this.#program(key, graph), store, values);
          });
      },
      write: async (tensors) => {
        for (const [name, { dtype, shape, role }] of Object.entries(tensors)) {
          if (name in specs && !sameSpec(specs[name], { dtype, shape })) {
            throw new RangeError(`"${name}" is ${describeSpec(specs[name])}, not ${describeSpec({ dtype, shape })}`);
          }
          specs[name] ??= { dtype, shape, role };
        }
        await this.#turns.take(() => backend.write(store, tensors));
      },
      read: async (names = Object.keys(specs)) => {
        const tensors = await this.#turns.take(() => backend.read(store, names));
        return mapValues(tensors, ({ data }, name) => withData(specs[name], data));
      },
    };
  }

  async #program(key: string, graph: Graph): Promise<number> {
    let program = this.#programs.get(key);
    if (program === undefined) {
      program = this.#handles++;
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
