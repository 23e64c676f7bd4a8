// Covey gives a model one tensor of examples. A file with several inputs takes consecutive parts of each example.

import type { Tensor } from '../../../kernels/graph/tensor.js';
import { inputError } from '../../../shared/errors.js';
import { total } from '../../../shared/math.js';
import { countElements } from '../../../shared/tensor/tensor.js';
import { MAX_TENSOR_ELEMENTS } from '../traced-network.js';
import type { OnnxInput } from './decode.js';
import { reexportError } from './state-dict.js';

/** The shape that an input has for one example. */
function getPartShape({ name, shape }: OnnxInput): number[] {
  const partShape = shape.slice(1).map((length) => length ?? 0);
  const batch = shape[0] ?? 1;
  if (
    shape.length === 0 ||
    [batch, ...partShape].some((length) => !(length >= 1)) ||
    countElements(partShape) > MAX_TENSOR_ELEMENTS
  )
    throw reexportError(
      `The input "${name}" has the shape [${shape.map((length) => length ?? 'dynamic').join(', ')}]. The batch must come first, and the other axes must be fixed, with at most ${MAX_TENSOR_ELEMENTS} values in all.`,
    );
  return partShape;
}

/** The shape of one example. Inputs that differ only in their first axis, such as images, are joined along it. Others are flattened. */
export function getExampleShape(inputs: readonly OnnxInput[]): number[] {
  if (inputs.length === 0) throw inputError('The model has no input. Its forward must take a batch of examples.');
  const shapes = inputs.map(getPartShape);
  const misfit = inputs.find(({ shape }) => shape[0] !== inputs[0].shape[0]);
  if (misfit)
    throw reexportError(
      `The inputs "${inputs[0].name}" and "${misfit.name}" differ in their first axis. Every input must have the batch first, with an entry of its own in dynamic_shapes.`,
    );
  if (inputs.length === 1) return shapes[0];
  const count = total(shapes.map(countElements));
  const rest = shapes[0].slice(1);
  return shapes.every((shape) => String(shape.slice(1)) === String(rest))
    ? [count / countElements(rest), ...rest]
    : [count];
}

/** Each input, with the positions of its values in a flattened example. */
function locateInputs(inputs: readonly OnnxInput[]) {
  const counts = inputs.map((input) => countElements(getPartShape(input)));
  return inputs.map((input, i) => ({ input, start: total(counts.slice(0, i)), end: total(counts.slice(0, i + 1)) }));
}

/** The value of each input, by its name. */
export function splitExamples(x: Tensor, inputs: readonly OnnxInput[]): Map<string, Tensor> {
  const [batch] = x.shape;
  return new Map(
    locateInputs(inputs).map(({ input, start, end }) => {
      const part = inputs.length === 1 ? x : x.reshape([batch, -1]).slice(1, start, end);
      return [input.name, part.reshape([batch, ...getPartShape(input)]).cast(input.dtype)];
    }),
  );
}

export function listInputNotes(inputs: readonly OnnxInput[]): string[] {
  if (inputs.length === 1) return [];
  const parts = locateInputs(inputs).map(({ input, start, end }) => `${end - start} for "${input.name}"`);
  return [
    `The model has ${inputs.length} inputs, which take each example's values in order: ${parts.join(', then ')}.`,
  ];
}
