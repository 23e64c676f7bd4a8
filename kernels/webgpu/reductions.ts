import type { OpOf } from '../graph/ir.js';
import { multiplyDims, type Shape } from '../graph/shape.js';
import type { KernelTuning } from './tuning.js';
import {
  broadcastTargetIndex,
  type ElementReader,
  estimateDim,
  type KernelBody,
  LOWEST_F32,
  perElementKernel,
  ravel,
  u32,
  unravel,
  WORKGROUP_SIZE,
} from './wgsl.js';

const reducers = {
  sum: { start: '0.0', merge: (a: string, b: string) => `${a} + ${b}` },
  max: { start: LOWEST_F32, merge: (a: string, b: string) => `max(${a}, ${b})` },
};

/** From this many terms on, a whole workgroup may share one result. */
const MIN_TERMS_FOR_WORKGROUP = 512;

export function reduceKernel(
  { f, axes }: OpOf<'reduce'>,
  inputShape: Shape,
  read: ElementReader,
  tuning: KernelTuning,
): KernelBody {
  const [resultShape, reducedShape] = [false, true].map((reduced) =>
    inputShape.map((dim, axis) => (axes.includes(axis) === reduced ? dim : 1)),
  );
  const results = multiplyDims(resultShape);
  const terms = multiplyDims(reducedShape);
  const first = `let first = ${broadcastTargetIndex(inputShape, resultShape, 'i')};`;
  const term = read(`first + ${broadcastTargetIndex(inputShape, reducedShape, 'j')}`);
  if (f === 'argmax') {
    return perElementKernel(
      results,
      `
  ${first}
  var best = ${LOWEST_F32};
  var place = 0u;
  for (var j = 0u; j < ${u32(terms)}; j++) {
    let value = ${term};
    if (value > best) { best = value; place = j; }
  }
  put(i, i32(place));`,
    );
  }

  const { start, merge } = reducers[f];
  const loop = (from: string, step: number) => `
  ${first}
  var result = ${start};
  for (var j = ${from}; j < ${u32(terms)}; j += ${step}u) { result = ${merge('result', term)}; }`;
  if (estimateDim(terms) < MIN_TERMS_FOR_WORKGROUP || (!tuning.usesSharedMemory && estimateDim(results) >= 64))
    return perElementKernel(results, `${loop('0u', 1)}\n  put(i, result);`);
  return {
    declarations: `var<workgroup> partial: array<f32, ${WORKGROUP_SIZE}>;`,
    main: `
  let i = group;
  if (i >= ${u32(results)}) { return; }
  ${loop('lane', WORKGROUP_SIZE)}
  partial[lane] = result;
  workgroupBarrier();
  if (lane > 0u) { return; }
  for (var other = 1u; other < ${WORKGROUP_SIZE}u; other++) { result = ${merge('result', 'partial[other]')}; }
  put(i, result);`,
    groups: (length) => length(results),
  };
}

export function logSoftmaxKernel(shape: Shape, read: ElementReader): KernelBody {
  const forEachColumn = `for (var j = i * width; j < i * width + width; j++)`;
  return perElementKernel(
    multiplyDims(shape.slice(0, -1)),
    `
  let width = ${u32(shape[shape.length - 1])};
  var largest = ${LOWEST_F32};
  ${forEachColumn} { largest = max(largest, ${read('j')}); }
  var sum = 0.0;
  ${forEachColumn} { sum += exp(${read('j')} - largest); }
  let logSum = log(sum);
  ${forEachColumn} { put(j, ${read('j')} - largest - logSum); }`,
  );
}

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
