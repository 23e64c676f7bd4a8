import type { OpOf } from '../graph/ir.js';
import { type Dim, product, type Shape } from '../graph/shape.js';
import { typical } from './matmul.js';
import { type KernelBody, LOWEST, perElement, type Read, ravel, THREADS, u32, unravel } from './wgsl.js';

const folds = {
  sum: { start: '0.0', merge: (a: string, b: string) => `${a} + ${b}` },
  max: { start: LOWEST, merge: (a: string, b: string) => `max(${a}, ${b})` },
};

/** From this many terms on, a whole workgroup shares one result. */
const SHARED_FROM = 512;

export function reduce({ f, axes }: OpOf<'reduce'>, from: Shape, to: Shape, read: Read): KernelBody {
  const span = from.map((dim, axis) => (axes.includes(axis) ? dim : 1));
  const [results, terms] = [product(to), product(span)];
  const [outer, inner] = [unravel('i', to), unravel('j', span)];
  const term = read(
    ravel(
      from.map((_, axis) => (axes.includes(axis) ? inner : outer)[axis]),
      from,
    ),
  );
  if (f === 'argmax') {
    return perElement(
      results,
      `
  var best = ${LOWEST};
  var place = 0u;
  for (var j = 0u; j < ${u32(terms)}; j++) {
    let value = ${term};
    if (value > best) { best = value; place = j; }
  }
  out[i] = i32(place);`,
    );
  }

  const { start, merge } = folds[f];
  const loop = (first: string, step: number) => `
  var result = ${start};
  for (var j = ${first}; j < ${u32(terms)}; j += ${step}u) { result = ${merge('result', term)}; }`;
  if (typical(terms) < SHARED_FROM) return perElement(results, `${loop('0u', 1)}\n  out[i] = result;`);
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
  out[i] = result;`,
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
  ${each} { out[j] = ${read('j')} - largest - log(sum); }`,
  );
}

/** Each result looks for its own terms, in order. Atomics would be faster on huge tables, but not repeatable. */
export function scatterAdd(shape: Shape, count: Dim, [values, indices]: readonly Read[]): KernelBody {
  const [row, column] = unravel('i', shape);
  return perElement(
    product(shape),
    `
  var sum = 0.0;
  for (var j = 0u; j < ${u32(count)}; j++) {
    if (u32(${indices('j')}) == ${row}) { sum += ${values(`j * ${u32(shape[1])} + ${column}`)}; }
  }
  out[i] = sum;`,
  );
}

/** Writes into part of a variable, from `start` on along its last axis but one. */
export function splice(target: Shape, shape: Shape, values: Read, start: Read): KernelBody {
  const position = unravel('i', shape);
  return perElement(
    product(shape),
    `
  let place = ${position[shape.length - 2]} + u32(${start('0u')});
  if (place < ${u32(target[shape.length - 2])}) { out[${ravel(position.with(-2, 'place'), target)}] = ${values('i')}; }`,
  );
}
