import { total } from '../../shared/math.js';
import { formatShape, requireFixedDim, sameShape } from './shape.js';
import type { Tensor } from './tensor.js';

export function concat(parts: readonly Tensor[], dimension: number): Tensor {
  const [first] = parts;
  if (parts.length === 1) return first;
  const axis = first.axis(dimension);
  const fits = ({ dtype, shape }: Tensor) =>
    dtype === first.dtype && sameShape(shape.with(axis, 1), first.shape.with(axis, 1));
  if (!parts.every(fits))
    throw new RangeError(`Cannot join ${parts.map((part) => formatShape(part.shape)).join(' and ')}`);
  // Joining two at a time keeps each kernel within WebGPU's limit on bound buffers.
  const halves = [parts.slice(0, parts.length >> 1), parts.slice(parts.length >> 1)].map((half) => concat(half, axis));
  const length = total(halves.map((half) => requireFixedDim(half.shape[axis], 'A joined axis')));
  return first.trace.node({ kind: 'concat', axis }, halves, {
    dtype: first.dtype,
    shape: first.shape.with(axis, length),
  });
}
