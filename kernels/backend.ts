import type { HostTensor, MappedTensor, TensorSpecs, Tensors } from '../shared/tensor/tensor.js';
import type { FusedOpName } from './graph/fused-ops.js';
import type { Graph } from './graph/ir.js';

export const backendChoices = ['auto', 'cpu', 'webgpu'] as const;
export type BackendChoice = (typeof backendChoices)[number];
export type BackendName = Exclude<BackendChoice, 'auto'>;

export interface BackendInfo {
  readonly name: BackendName | 'reference';
  /** A description of the runtime or the GPU adapter. */
  readonly device: string;
  /** Set when the user could have a faster back end, and says how. */
  readonly advice?: string;
  /** WebGPU only: the kernel variants in use. Results depend on them, so a run records them. */
  readonly tuning?: string;
  /** WebGPU only, for `covey doctor`: one line on those variants, and one on the self-test. */
  readonly tuningSummary?: string;
  readonly selfTest?: string;
  /** Whether it multiplies in f16. */
  readonly f16?: boolean;
  /** WebGPU only: the reason, if f16 was asked for and is not used. */
  readonly whyNotF16?: string;
}

/** What a back end is opened with. Each takes the options that apply to it. */
export interface BackendOptions {
  readonly threads?: number;
  /** An earlier back end's `info.tuning`, to use in place of measuring one. */
  readonly pinnedTuning?: string;
  /** Asks for f16 arithmetic with f32 sums. */
  readonly f16?: boolean;
  /** Runs a GPU's self-test even if its result is cached. */
  readonly retest?: boolean;
}

/** Keeps the results of a GPU's self-test and tuning. They can be made again, so a failure to keep them is ignored. */
export interface DeviceCache {
  get(key: string): Promise<string | undefined>;
  put(key: string, text: string): Promise<void>;
}

export interface StoreRead {
  readonly store: number;
  readonly names: readonly string[];
}

/** Reads a mapped tensor's values from its file. It knows no encodings: `readExpanded` does. */
export type ReadMapped = (tensor: MappedTensor) => Promise<HostTensor>;

/**
 * Compiles graphs and holds variables. Programs and stores are named by numbers that the caller picks, so every call
 * is a plain message and a back end can sit on another thread. The caller awaits each call before it makes the next.
 */
export interface Backend {
  readonly info: BackendInfo;
  readonly fusedOps?: readonly FusedOpName[];
  /** `threads` replaces, for this program, the number that the back end was opened with. `memoryBytes` is the budget. */
  compile(program: number, graph: Graph, threads?: number, memoryBytes?: number): Promise<void>;
  /** Sets variables in a store, making the store and the variables as needed. A variable keeps its type and shape. */
  write(store: number, tensors: Tensors): Promise<void>;
  /** Creates zero-filled variables, replacing any that have these names. */
  allocate(store: number, specs: TensorSpecs): Promise<void>;
  /** Replaces each variable with the given rows of itself, in the given order. */
  selectRows(store: number, names: readonly string[], rows: readonly number[]): Promise<void>;
  /**
   * May return before the work is done if the graph has no outputs. A failure then surfaces in a later call. It has
   * finished with `inputs` when it returns.
   */
  run(program: number, store: number, inputs: Tensors): Promise<Tensors>;
  read(store: number, names: readonly string[]): Promise<Tensors>;
  /** As `read`, for several stores with one submission and one wait. If it fails, `read` tells whose failure it is. */
  readMany?(reads: readonly StoreRead[]): Promise<Tensors[]>;
  /** Frees a program or a store. */
  release(handle: number): Promise<void>;
  /** After a call has failed, whether that is because the device is gone. */
  isLost?(): Promise<boolean>;
  close(): Promise<void>;
}

/** Reads several stores, together if the back end can. */
export async function readStores(backend: Backend, reads: readonly StoreRead[]): Promise<Tensors[]> {
  if (backend.readMany) return backend.readMany(reads);
  const results = [];
  for (const { store, names } of reads) results.push(await backend.read(store, names));
  return results;
}

export function getOrThrow<K, V>(table: ReadonlyMap<K, V>, key: K): V {
  const value = table.get(key);
  if (value === undefined) throw new RangeError(`The back end holds nothing under ${JSON.stringify(key)}`);
  return value;
}
