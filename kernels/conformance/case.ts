import type { CompactEncoding } from '../../shared/tensor/compact.js';
import { gradients } from '../graph/autodiff.js';
import type { Shape, Sizes } from '../graph/shape.js';
import type { Tensor } from '../graph/tensor.js';
import type { InputTypes, StepBody, Traced } from '../graph/trace.js';

export interface FrozenTensorSpec {
  readonly shape: readonly number[];
  readonly encoding?: CompactEncoding['name'];
}

/**
 * A step whose results on a back end must be the reference back end's. Its inputs and variables are random float32 values.
 * Cases are not among the tests because users' devices run some of them, and the GPU benchmark runs all.
 */
export interface ConformanceCase {
  readonly inputs?: Readonly<Record<string, Shape>>;
  /** Replaces each random value of the inputs. */
  readonly mapInput?: (value: number) => number;
  /** Compared after the last run. */
  readonly variables?: Readonly<Record<string, readonly number[]>>;
  /** Mapped tensors, which the body reads as variables. */
  readonly frozen?: Readonly<Record<string, FrozenTensorSpec>>;
  /** The named sizes of each run. By default there are two runs, of `n` 19 and `t` 5, and of `n` 2 and `t` 1. */
  readonly sizes?: readonly Sizes[];
  readonly body: StepBody<InputTypes, string>;
  /** The largest error, as a fraction of the larger of 1 and a tensor's largest value. By default 1e-4. */
  readonly tolerance?: number;
  /** Set for the few cases that a device runs on its first use. */
  readonly selfTest?: boolean;
}

/** WGSL allows `sin` and `cos` an error of 2^-11, and a case may add up a few. */
export const SINE_TOLERANCE = 2e-3;

/** A case that gives a value, a randomly weighted sum of it, and that sum's gradient by each input. */
export const withGradients = (
  inputs: Readonly<Record<string, Shape>>,
  compute: (inputs: Traced) => Tensor,
): ConformanceCase => ({
  inputs,
  body(given, trace) {
    const value = compute(given);
    const loss = value.mul(trace.uniform(value.shape, trace.constant(7, 'int32')).add(0.5)).sum();
    return { value, loss, ...gradients(loss, given) };
  },
});
