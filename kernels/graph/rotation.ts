import { concat } from './concat.js';
import { requireFixedDim } from './shape.js';
import type { Tensor } from './tensor.js';

export type Rotation = (x: Tensor) => Tensor;

/** Rotates [rows, heads, width] by `angles` [rows, 1, width / 2]. Value i is paired with value i + width / 2. */
export function rotationBy(angles: Tensor): Rotation {
  const { trace } = angles;
  if (trace.fuses('rotate'))
    return (x) => trace.node({ kind: 'fused', name: 'rotate' }, [x, angles.cos(), angles.sin()], x);
  const half = requireFixedDim(angles.shape[2], 'A head');
  const cos = concat([angles.cos(), angles.cos()], -1);
  const sin = concat([angles.sin().neg(), angles.sin()], -1);
  return (x) => x.mul(cos).add(concat([x.slice(-1, half, 2 * half), x.slice(-1, 0, half)], -1).mul(sin));
}
