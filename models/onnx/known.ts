// Shape arithmetic is traced like any other. What does not depend on the data is then run by the reference interpreter.

import type { Node } from '../../kernels/graph/ir.js';
import { type Dim, product, resolveShape, symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { ancestors, type Trace } from '../../kernels/graph/trace.js';
import { interpret } from '../../kernels/reference/interpret.js';
import { inputError } from '../../shared/errors.js';
import { countOf, type DType } from '../../shared/tensor.js';

export const BATCH = symbolic('batch');

/** Larger values stay as the steps that make them. */
const MAX_FOLDED = 4096;
const MAX_LITERAL = 2 ** 18;
/** Stands for infinity, which WGSL lacks. It masks as well, and a sum of several is still finite. */
const HUGE = 1e30;
/** The batch sizes at which a value is worked out, to see how it depends on the batch size. */
const PROBES = [1, 2, 3, 65537];

const unknowable = new Set(['input', 'variable', 'conv', 'pool', 'matmul']);
const knowable = new WeakMap<Tensor, boolean>();

function isKnown(tensor: Tensor): boolean {
  const count = product(tensor.shape);
  const known =
    knowable.get(tensor) ??
    (!unknowable.has(tensor.op.kind) && typeof count === 'number' && count <= MAX_FOLDED && tensor.args.every(isKnown));
  knowable.set(tensor, known);
  return known;
}

export function constantOf(trace: Trace, values: ArrayLike<number>, shape: readonly number[], dtype: DType): Tensor {
  const finite = Array.from(values, (value) =>
    dtype === 'int32' ? value | 0 : Math.fround(Math.max(-HUGE, Math.min(value, HUGE))),
  );
  if (countOf(shape) > MAX_LITERAL && finite.some((value) => value !== finite[0]))
    throw inputError(
      `A constant of shape [${shape.join(', ')}] is too large to be part of the network. Register it as a buffer.`,
    );
  return trace.literal(finite, shape, dtype);
}

/** The values of a tensor, if each is a constant or a multiple of the batch size. */
function evaluate(tensor: Tensor): Dim[] | undefined {
  if (!isKnown(tensor)) return undefined;
  const order = ancestors([tensor]);
  const nodes = order.map(
    ({ op, args, dtype, shape }): Node => ({ op, dtype, shape, args: args.map((arg) => order.indexOf(arg)) }),
  );
  const graph = { nodes, inputs: {}, outputs: {}, updates: {}, splices: [] };
  const probes = nodes.some(({ op }) => op.kind === 'length') ? PROBES : [1];
  const runs = probes.map(
    (batch) => interpret(graph, () => ({ shape: [], data: [] }), { batch })[nodes.length - 1].data,
  );
  const dims = Array.from(runs[0], (value, i) => {
    if (runs.every((run) => run[i] === value)) return value;
    return Number.isInteger(value) && runs.every((run, turn) => run[i] === value * probes[turn])
      ? product([value, BATCH])
      : undefined;
  });
  return dims.every((dim) => dim !== undefined) ? dims : undefined;
}

/** The tensor as a constant, if it is one. */
export function folded(tensor: Tensor): Tensor {
  const values = tensor.args.length > 0 ? evaluate(tensor) : undefined;
  if (!values?.every((value) => typeof value === 'number')) return tensor;
  return constantOf(tensor.trace, values, resolveShape(tensor.shape, {}), tensor.dtype);
}

export function dimsOf(tensor: Tensor): Dim[] {
  const dims = evaluate(tensor);
  if (!dims) throw new RangeError('a shape, an axis or a setting depends on the data, and Covey needs it fixed');
  return dims;
}

export function numbersOf(tensor: Tensor): number[] {
  const dims = dimsOf(tensor);
  if (!dims.every((dim) => typeof dim === 'number'))
    throw new RangeError('a position or a setting depends on the batch size');
  return dims;
}

export const isZero = (tensor: Tensor): boolean => evaluate(tensor)?.every((value) => value === 0) ?? false;

export function knownNumbers(tensor: Tensor): number[] | undefined {
  const dims = evaluate(tensor);
  return dims?.every((dim) => typeof dim === 'number') ? dims : undefined;
}
