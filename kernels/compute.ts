import type { HostTensor, MappedTensor, Tensors } from '../shared/tensor/tensor.js';
import type { Sizes } from './graph/shape.js';
import type { InputTypes, StepBody } from './graph/trace.js';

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

/** How far a training loop has got. */
export interface StepProgress {
  /** The number of steps that are done. */
  readonly step: number;
  readonly steps: number;
  /** The mean loss of those steps. A loop gives it only if it has read it back anyway. */
  readonly loss?: number;
  /** Set while a frozen backbone computes its features. `step` and `steps` then count rows. */
  readonly computingFeatures?: boolean;
}

/** What a method computes with. The runtime frees everything that was loaded when the task ends. */
export interface Compute {
  load(variables: Variables): Promise<Workspace>;
  /** The most memory that this process should use. A run that release 0.1.0 began has no budget. */
  readonly memoryBytes?: number;
  /** A training loop calls this after each step. The runtime decides how often to show it, and to whom. */
  onProgress?(progress: StepProgress): void;
}
