import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { concat } from './concat.js';
import type { BinaryOp, Op, OpOf, UnaryOp } from './ir.js';
import { applyRecomputation } from './recompute.js';
import { invertPermutation, padRank, requireFixedDim, type Shape } from './shape.js';
import type { Tensor } from './tensor.js';
import { collectAncestors, type Traced } from './trace.js';

/**
 * Reverse-mode differentiation: the gradient of a scalar `loss` with respect to each of `sources`, as new nodes of the
 * same graph.
 */
export function gradients(loss: Tensor, sources: Traced): Traced {
  if (loss.rank !== 0 || loss.dtype !== 'float32') throw new RangeError('A loss must be a float32 scalar');
  const order = collectAncestors([loss]);

  // Only paths that start at a source get gradient work, so frozen weights and inputs cost nothing.
  const affected = new Set(Object.values(sources));
  for (const tensor of order) {
    const isDifferentiable = tensor.dtype === 'float32' && tensor.op.kind !== 'stopGradient';
    if (isDifferentiable && tensor.args.some((arg) => affected.has(arg))) affected.add(tensor);
  }

  const contributions = new Map([[loss, [{ g: loss.trace.constant(1) }] as GradientContribution[]]]);
  const totalGradient = (tensor: Tensor) => sumContributions(contributions.get(tensor) ?? [], tensor);
  const addContribution = (arg: Tensor, part: GradientContribution) => {
    const parts = contributions.get(arg) ?? [];
    // Adding it now lets a back end free it, however many more are to come.
    const whole = part.within ? -1 : parts.findIndex(({ within }) => !within);
    contributions.set(arg, whole < 0 ? [...parts, part] : parts.with(whole, { g: parts[whole].g.add(part.g) }));
  };
  for (const tensor of order.reverse()) {
    if (!contributions.has(tensor) || !tensor.args.some((arg) => affected.has(arg))) continue;
    const { op, args } = tensor;
    const g = totalGradient(tensor);
    const customDerivative = tensor.trace.derivatives.get(tensor);
    if (customDerivative) addContribution(customDerivative.by, { g: g.mul(customDerivative.slope()) });
    else if (op.kind === 'slice') addContribution(args[0], { g, within: op });
    else if (op.kind === 'binary' && op.f === 'mul' && args[0] === args[1])
      addContribution(args[0], { g: g.mul(2).mul(args[0]) });
    else {
      for (const [position, arg] of args.entries()) {
        const part = affected.has(arg) && backward(tensor, g, position);
        if (part) addContribution(arg, { g: part });
      }
    }
  }
  const results = mapValues(sources, totalGradient);
  return loss.trace.recomputedBodies.size > 0 ? applyRecomputation(results, new Set(order)) : results;
}

/** What one consumer adds to a tensor's gradient: to all of it, or only `within` a slice. */
interface GradientContribution {
  readonly g: Tensor;
  readonly within?: OpOf<'slice'>;
}

/**
 * Adds up a tensor's gradient. Contributions to slices that do not overlap, such as those of queries, keys and values,
 * are concatenated, which is cheaper than padding and adding them.
 */
function sumContributions(parts: readonly GradientContribution[], { trace, shape }: Tensor): Tensor {
  const zeros = (axis: number, length: number) =>
    length ? [trace.constant(0).broadcastTo(shape.with(axis, length))] : [];
  const groups: { axis: number; end: number; pieces: Tensor[] }[] = [];
  const slices = parts.flatMap(({ g, within }) => (within ? [{ g, ...within }] : []));
  for (const { g, axis, start } of slices.sort((a, b) => a.start - b.start)) {
    let group = groups.find((each) => each.axis === axis && each.end <= start);
    if (!group) {
      group = { axis, end: 0, pieces: [] };
      groups.push(group);
    }
    group.pieces.push(...zeros(axis, start - group.end), g);
    group.end = start + requireFixedDim(g.shape[axis], 'axis');
  }
  const terms = [
    ...parts.flatMap(({ g, within }) => (within ? [] : g)),
    ...groups.map(({ axis, end, pieces }) =>
      concat([...pieces, ...zeros(axis, requireFixedDim(shape[axis], 'axis') - end)], axis),
    ),
  ];
  return terms.length > 0 ? terms.reduce((a, b) => a.add(b)) : trace.constant(0).broadcastTo(shape);
}

/**
 * The vector-Jacobian product: from `g`, the gradient of `y`, gives the gradient of one of its arguments, or undefined
 * if that is zero.
 */
function backward(y: Tensor, g: Tensor, position: number): Tensor | undefined {
  const { op, args, trace } = y;
  const customGradient = trace.customGradients.get(y);
  if (customGradient) return customGradient(g, position);
  const x = args[position];
  const primitive = (gradient: Op, ...operands: Tensor[]) => trace.node(gradient, operands, x);
  switch (op.kind) {
    case 'unary':
      return unaryGradients[op.f]?.(g, x, y);
    case 'binary': {
      // Negating after the sum is cheaper.
      if (op.f === 'sub' && position === 1) return sumToShape(g, x.shape).neg();
      const broadcastGradient = binaryGradients[op.f]?.(g, x, args[1 - position], y, position === 0);
      return broadcastGradient && sumToShape(broadcastGradient, x.shape);
    }
    case 'where':
      if (position === 0) return undefined;
      return sumToShape(position === 1 ? g.where(args[0], 0) : trace.constant(0).where(args[0], g), x.shape);
    case 'reshape':
      return g.reshape(x.shape);
    case 'broadcast':
      return sumToShape(g, x.shape);
    case 'transpose':
      return g.transpose(invertPermutation(op.order));
    case 'concat': {
      const start = position === 0 ? 0 : requireFixedDim(args[0].shape[op.axis], 'axis');
      return g.slice(op.axis, start, start + requireFixedDim(x.shape[op.axis], 'axis'));
    }
    case 'reduce': {
      if (op.f === 'sum') return g.broadcastTo(x.shape);
      // Equal maxima share the gradient, as in PyTorch's amax.
      const isMaximum = x.equal(y);
      return isMaximum.mul(g.div(isMaximum.sum({ axis: op.axes, keepDims: true })));
    }
    case 'logSoftmax':
      return g.sub(y.exp().mul(g.sum({ axis: -1, keepDims: true })));
    case 'matmul': {
      const { transposeA, transposeB } = op;
      const [a, b] = args;
      if (position === 0) {
        return transposeA
          ? b.matmul(g, { transposeA: transposeB, transposeB: true })
          : g.matmul(b, { transposeB: !transposeB });
      }
      return transposeB
        ? g.matmul(a, { transposeA: true, transposeB: transposeA })
        : a.matmul(g, { transposeA: !transposeA });
    }
    case 'gather':
      return primitive({ kind: 'scatterAdd' }, g, args[1]);
    case 'scatterAdd':
      return g.gather(args[1]);
    case 'conv':
      return primitive(
        { ...op, kind: position === 0 ? 'convImageGradient' : 'convFilterGradient' },
        g,
        args[1 - position],
      );
    case 'pool':
      return primitive({ ...op, kind: 'poolGradient' }, g, x);
    case 'stopGradient':
      return undefined;
    default:
      throw new RangeError(`"${op.kind}" has no gradient: second derivatives through it are not supported`);
  }
}

const unaryGradients: Partial<Record<UnaryOp, (g: Tensor, x: Tensor, y: Tensor) => Tensor>> = {
  neg: (g) => g.neg(),
  exp: (g, _x, y) => g.mul(y),
  log: (g, x) => g.div(x),
  sqrt: (g, _x, y) => g.div(y.mul(2)),
  sin: (g, x) => g.mul(x.cos()),
  cos: (g, x) => g.mul(x.sin()).neg(),
  tanh: (g, _x, y) => g.sub(g.mul(y.square())),
  sigmoid: (g, _x, y) => g.mul(y.sub(y.square())),
  relu: (g, _x, y) => g.mul(y.greater(0)),
  abs: (g, x) => g.mul(x.sign()),
};

/** `x` is the operand whose gradient is wanted, and `left` says on which side it stands. */
const binaryGradients: Partial<
  Record<BinaryOp, (g: Tensor, x: Tensor, other: Tensor, y: Tensor, left: boolean) => Tensor>
> = {
  add: (g) => g,
  sub: (g) => g,
  mul: (g, _x, other) => g.mul(other),
  div: (g, x, other, y, left) => (left ? g.div(other) : g.mul(y).div(x).neg()),
  maximum: (g, x, other) => g.mul(x.greater(other).add(x.equal(other).mul(0.5))),
  minimum: (g, x, other) => g.mul(other.greater(x).add(x.equal(other).mul(0.5))),
};

/** Undoes broadcasting: adds up the axes along which `shape` was stretched. */
function sumToShape(g: Tensor, shape: Shape): Tensor {
  const padded = padRank(shape, g.rank);
  const axis = range(g.rank).filter((each) => padded[each] === 1 && g.shape[each] !== 1);
  return g.sum({ axis, keepDims: true }).reshape(shape);
}
