import { mapValues, pickBy } from '../objects.js';
import { addScaled, type Role, type TensorSpec, type TensorSpecs, type Tensors, zeros, zipTensors } from './tensor.js';

/** Applies `f` to tensors of the same name. A tensor that `b` lacks is returned as it is in `a`. */
export const zipWith = (a: Tensors, b: Tensors, f: (a: number, b: number) => number): Tensors =>
  mapValues(a, (tensor, name) => (name in b ? zipTensors(tensor, b[name], f) : tensor));

const addScaledTensors = (a: Tensors, b: Tensors, factor: number): Tensors =>
  mapValues(a, (tensor, name) => (name in b ? addScaled(tensor, b[name], factor) : tensor));

export const add = (a: Tensors, b: Tensors): Tensors => addScaledTensors(a, b, 1);

/** As Covey and PyTorch, Keras, and Flax name it. */
const RUNNING_VARIANCE_NAME = /running_var$|moving_variance(:0)?$|(^|[./])batch_stats[./](.*[./])?var$/;

/**
 * Adds an update to a model. A running variance keeps its old value if noise in the update would make it zero or
 * negative.
 */
export const applyDelta = (weights: Tensors, delta: Tensors): Tensors => ({
  ...add(weights, delta),
  ...zipWith(
    pickBy(weights, (_, name) => RUNNING_VARIANCE_NAME.test(name)),
    delta,
    (x, y) => (x + y > 0 ? x + y : x),
  ),
});

export const subtract = (a: Tensors, b: Tensors): Tensors => addScaledTensors(a, b, -1);

export const scale = (a: Tensors, factor: number): Tensors => zipWith(a, a, (x) => x * factor);

export const zerosLike = (specs: TensorSpecs): Tensors => mapValues(specs, zeros);

export const filterByRole = <T extends TensorSpec>(tensors: Readonly<Record<string, T>>, ...roles: Role[]) =>
  pickBy(tensors, ({ role }) => role !== undefined && roles.includes(role));

/** The Euclidean norm of all the tensors together. */
export function norm(tensors: Tensors): number {
  let sumOfSquares = 0;
  for (const { data } of Object.values(tensors)) for (let i = 0; i < data.length; i++) sumOfSquares += data[i] ** 2;
  return Math.sqrt(sumOfSquares);
}
