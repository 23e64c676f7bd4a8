import { inputError } from '../shared/errors.js';
import type { BackendChoice } from './backend.js';

/** What a user may choose about computing, in a command's flags, the SDK and the library's functions. */
export interface ComputeOptions {
  /** By default `auto`, which takes a hardware GPU if one works. */
  readonly backend?: BackendChoice;
  /** The CPU back end's threads. By default 1, and for a large model a share of the cores. */
  readonly threads?: number;
  /** The memory budget of a process: a size such as '4GB', or a number of bytes. By default a share of the machine's. */
  readonly memory?: string | number;
}

/** What decides a back end's bits, beside the job. A run stores these, so each name is part of a stored format. */
export interface EngineSettings {
  readonly threads: number;
  readonly largeModelThreads: number;
  readonly memoryBytes?: number;
  /** A WebGPU back end's `info.tuning`. */
  readonly tuning?: string;
}

/** A back end with its settings. */
export type EngineRecord = EngineSettings & { readonly backend: string };

export interface EngineOptions extends ComputeOptions {
  /** Whether the job asks for f16 arithmetic. */
  readonly f16?: boolean;
  /** Has each read wait for those of all other open scopes, which must then not wait for each other. */
  readonly gathersReads?: boolean;
  /** Used where the user chose nothing: a resumed run's settings, or else the machine's. */
  readonly defaults?: EngineSettings;
}

/** How release 0.1.0 computed, and so how a run that stored no settings goes on. */
export const RELEASE_SETTINGS: EngineSettings = { threads: 1, largeModelThreads: 1 };

/** A workspace that is loaded with this many values holds a large model. Smaller steps gain little from threads. */
export const LARGE_MODEL_VALUES = 64e6;

const MAX_THREADS = 256;
/** A smaller number was surely not meant as bytes. */
const MIN_MEMORY_BYTES = 1e6;

export function checkThreads(threads: number): number {
  if (Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS) return threads;
  throw inputError(`The number of threads must be a whole number from 1 to ${MAX_THREADS}, not ${threads}.`);
}

/** In bytes. 1 GB is 1000 MB, and 1 GiB is 1024 MiB. */
export function parseMemory(size: string | number): number {
  const [, count, prefix = '', binary] = /^(\d+\.?\d*|\.\d+) ?([kmgt])(i?)b?$/i.exec(String(size).trim()) ?? [];
  const unit = (binary ? 1024 : 1000) ** ('kmgt'.indexOf(prefix.toLowerCase()) + 1);
  const bytes = Math.round(typeof size === 'number' ? size : Number(count) * unit);
  if (Number.isSafeInteger(bytes) && bytes >= MIN_MEMORY_BYTES) return bytes;
  throw inputError(`A memory budget must be a size of 1MB or more, such as 4GB or 512MiB, not "${size}".`);
}

/** Lays the user's choices over the defaults. Throws if one of them is not valid. */
export function resolveEngineSettings({ threads, memory, defaults = RELEASE_SETTINGS }: EngineOptions): EngineSettings {
  return {
    threads: checkThreads(threads ?? defaults.threads),
    largeModelThreads: threads ?? defaults.largeModelThreads,
    memoryBytes: memory === undefined ? defaults.memoryBytes : parseMemory(memory),
    tuning: defaults.tuning,
  };
}

/** Throws if a choice is not valid. It is for callers that open their engine only much later. */
export function checkComputeOptions({ threads, memory }: ComputeOptions): void {
  resolveEngineSettings({ threads, memory });
}
