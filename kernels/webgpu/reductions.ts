import type { OpOf } from '../graph/ir.js';
import { product, type Shape } from '../graph/shape.js';
import type { Tuning } from './tuning.js';
import {
  type KernelBody,
  LOWEST,
  perElement,
  placeIn,
  type Read,
  ravel,
  THREADS,
  typical,
  u32,
  unravel,
} from './wgsl.js';

const folds = {
  sum: { start: '0.0', merge: (a: string, b: string) => `${a} + ${b}` },
  max: { start: LOWEST, merge: (a: string, b: string) => `max(${a}, ${b})` },
};

/** From this many terms on, a whole workgroup may share one result. */
const SHARED_FROM = 512;

export function reduce({ f, axes }: OpOf<'reduce'>, from: Shape, read: Read, tuning: Tuning): KernelBody {
  const [kept, span] = [false, true].map((reduced) =>
    from.map((dim, axis) => (axes.includes(axis) === reduced ? dim : 1)),
  );
  const results = product(kept);
  const terms = product(span);
  const first = `let first = ${placeIn(from, kept, 'i')};`;
  const term = read(`first + ${placeIn(from, span, 'j')}`);
  if (f === 'argmax') {
    return perElement(
      results,
      `
  ${first}
  var best = ${LOWEST};
  var place = 0u;
  for (var j = 0u; j < ${u32(terms)}; j++) {
    let value = ${term};
    if (value > best) { best = value; place = j; }
  }
  put(i, i32(place));`,
    );
  }

  const { start, merge } = folds[f];
  const loop = (from: string, step: number) => `
  ${first}
  var result = ${start};
  for (var j = ${from}; j < ${u32(terms)}; j += ${step}u) { result = ${merge('result', term)}; }`;
  if (typical(terms) < SHARED_FROM || typical(results) >= tuning.fewResults)
    return perElement(results, `${loop('0u', 1)}\n  put(i, result);`);
  return {
    declarations: `var<workgroup> partial: array<f32, ${THREADS}>;`,
    main: `
  let i = group;
  if (i >= ${u32(results)}) { return; }
  ${loop('lane', THREADS)}
  partial[lane] = result;
  workgroupBarrier();
  if (lane > 0u) { return; }
  for (var other = 1u; other < ${THREADS}u; other++) { result = ${merge('result', 'partial[other]')}; }
  put(i, result);`,
    groups: (length) => length(results),
  };
}

export function logSoftmax(shape: Shape, read: Read): KernelBody {
  const each = `for (var j = i * width; j < i * width + width; j++)`;
  return perElement(
    product(shape.slice(0, -1)),
    `
  let width = ${u32(shape[shape.length - 1])};
  var largest = ${LOWEST};
  ${each} { largest = max(largest, ${read('j')}); }
  var sum = 0.0;
  ${each} { sum += exp(${read('j')} - largest); }
  let logSum = log(sum);
  ${each} { put(j, ${read('j')} - largest - logSum); }`,
  );
}

/** Writes into part of a variable, from `start` on along its last axis but one. */
export function splice(target: Shape, shape: Shape, values: Read, start: Read): KernelBody {
  const position = unravel('i', shape);
  return perElement(
    product(shape),
    `
  let place = ${position[shape.length - 2]} + u32(${start('0u')});
  if (place < ${u32(target[shape.length - 2])}) { put(${ravel(position.with(-2, 'place'), target)}, ${values('i')}); }`,
  );
}
