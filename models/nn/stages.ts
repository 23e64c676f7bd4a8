import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Layer, ParameterSpecs, Pass } from './layer.js';

/** One of the consecutive parts of a network. Its tensors have the names that they have in the whole network. */
export interface Stage {
  readonly name: string;
  readonly tensors: ParameterSpecs;
  /** `input` is the whole network's, in which attention finds the padding. */
  forward(x: Tensor, pass: Pass, input: Tensor): Tensor;
}

/** The tensors of parts whose names are complete already. */
export const mergeParameterSpecs = (parts: readonly Pick<Layer, 'tensors'>[]): ParameterSpecs =>
  Object.assign({}, ...parts.map(({ tensors }) => tensors));

/** Runs stages or layers one after another, and adds nothing to their tensors' names. */
export const chain = (stages: readonly Omit<Stage, 'name'>[]): Layer => ({
  tensors: mergeParameterSpecs(stages),
  forward: (input, pass) => stages.reduce((x, stage) => stage.forward(x, pass, input), input),
});
