// Shape arithmetic is traced like any other. What does not depend on the data is then run by the reference interpreter.

import type { GraphNode } from '../../../kernels/graph/ir.js';
import { type Dim, multiplyDims, resolveShape, symbolic } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { collectAncestors, type Trace } from '../../../kernels/graph/trace.js';
import { interpret } from '../../../kernels/reference/interpret.js';
import { inputError } from '../../../shared/errors.js';
import { countElements, type DType } from '../../../shared/tensor/tensor.js';

export const BATCH = symbolic('batch');

/** A tensor with more elements than this is not folded. */
const MAX_FOLDED = 4096;
export const MAX_LITERAL = 2 ** 18;
/** Stands for infinity, which WGSL lacks. It masks as well, and a sum of several is still finite. */
export const FINITE_INFINITY = 1e30;
/** A value is computed at these batch sizes, to find out how it depends on the batch size. */
const PROBE_BATCH_SIZES = [1, 2, 3, 65537];

const unfoldableOps = new Set(['input', 'variable', 'conv', 'pool', 'matmul']);
const foldableCache = new WeakMap<Tensor, boolean>();

function isFoldable(tensor: Tensor): boolean {
  const count = multiplyDims(tensor.shape);
  const foldable =
    foldableCache.get(tensor) ??
    (!unfoldableOps.has(tensor.op.kind) &&
      typeof count === 'number' &&
      count <= MAX_FOLDED &&
      tensor.args.every(isFoldable));
  foldableCache.set(tensor, foldable);
  return foldable;
}

export function makeConstant(trace: Trace, values: ArrayLike<number>, shape: readonly number[], dtype: DType): Tensor {
  const finite = Array.from(values, (value) =>
    dtype === 'int32' ? value | 0 : Math.fround(Math.max(-FINITE_INFINITY, Math.min(value, FINITE_INFINITY))),
  );
  if (countElements(shape) > MAX_LITERAL && finite.some((value) => value !== finite[0]))
    throw inputError(
      `A constant of shape [${shape.join(', ')}] is too large to be part of the network. Register it as a buffer.`,
    );
  return trace.literal(finite, shape, dtype);
}

/** The values of a tensor, if each is a constant or a multiple of the batch size. */
function evaluate(tensor: Tensor): Dim[] | undefined {
  if (!isFoldable(tensor)) return undefined;
  const order = collectAncestors([tensor]);
  const nodes = order.map(
    ({ op, args, dtype, shape }): GraphNode => ({ op, dtype, shape, args: args.map((arg) => order.indexOf(arg)) }),
  );
  const graph = { nodes, inputs: {}, outputs: {}, updates: {}, splices: [] };
  const probes = nodes.some(({ op }) => op.kind === 'length') ? PROBE_BATCH_SIZES : [1];
  const runs = probes.map(
    (batch) => interpret(graph, () => ({ shape: [], data: [] }), { batch })[nodes.length - 1].data,
  );
  const dims = Array.from(runs[0], (value, i) => {
    if (runs.every((run) => run[i] === value)) return value;
    return Number.isInteger(value) && runs.every((run, probeIndex) => run[i] === value * probes[probeIndex])
      ? multiplyDims([value, BATCH])
      : undefined;
  });
  return dims.every((dim) => dim !== undefined) ? dims : undefined;
}

/** The tensor as a constant, if it is one. */
export function foldConstant(tensor: Tensor): Tensor {
  const values = tensor.args.length > 0 ? evaluate(tensor) : undefined;
  if (!values?.every((value) => typeof value === 'number')) return tensor;
  return makeConstant(tensor.trace, values, resolveShape(tensor.shape, {}), tensor.dtype);
}

/** The tensor's values as dimensions, which may be multiples of the batch size. Throws if they depend on the data. */
export function requireConstantDims(tensor: Tensor): Dim[] {
  const dims = evaluate(tensor);
  if (!dims) throw new RangeError('a shape, an axis or a setting depends on the data, and Covey needs it fixed');
  return dims;
}

export function requireConstantNumbers(tensor: Tensor): number[] {
  const dims = requireConstantDims(tensor);
  if (!dims.every((dim) => typeof dim === 'number'))
    throw new RangeError('a position or a setting depends on the batch size');
  return dims;
}

export const isZero = (tensor: Tensor): boolean => evaluate(tensor)?.every((value) => value === 0) ?? false;

export function tryConstantNumbers(tensor: Tensor): number[] | undefined {
  const dims = evaluate(tensor);
  return dims?.every((dim) => typeof dim === 'number') ? dims : undefined;
}
