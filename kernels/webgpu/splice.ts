import { multiplyDims, type Shape } from '../graph/shape.js';
import { type ElementReader, type KernelBody, perElementKernel, ravel, u32, unravel } from './wgsl.js';

/** Writes into part of a variable, from `start` on along its second-last axis. */
export function spliceKernel(target: Shape, shape: Shape, values: ElementReader, start: ElementReader): KernelBody {
  const position = unravel('i', shape);
  return perElementKernel(
    multiplyDims(shape),
    `
  let place = ${position[shape.length - 2]} + u32(${start('0u')});
  if (place < ${u32(target[shape.length - 2])}) { put(${ravel(position.with(-2, 'place'), target)}, ${values('i')}); }`,
  );
}
