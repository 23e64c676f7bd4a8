import { mix32 } from '../../shared/random/seeded.js';
import { type BinaryOp, type GraphNode, HASH_MULTIPLIERS, type Op, type UnaryOp } from '../graph/ir.js';
import { requireFixedDim } from '../graph/shape.js';
import { broadcastSourceIndex, type ElementReader, literal, ravel, scalarType, u32, unravel } from './wgsl.js';

/** Ops that only rearrange or generate values, so that computing one again costs only index arithmetic. */
const viewOps = new Set<Op['kind']>([
  'constant',
  'length',
  'iota',
  'stopGradient',
  'reshape',
  'broadcast',
  'transpose',
  'slice',
]);
const arithmeticOps = new Set<Op['kind']>(['uniform', 'unary', 'binary', 'where', 'cast', 'concat', 'gather']);

export const isView = ({ op }: GraphNode) => viewOps.has(op.kind);

/** Whether one element of the node is a short expression, which can be fused into the kernel that reads it. */
export const isExpression = ({ op }: GraphNode) => viewOps.has(op.kind) || arithmeticOps.has(op.kind);

export const WGSL_HELPERS = `
fn mix32(value: u32) -> u32 {
  var x = (value ^ (value >> 16u)) * ${HASH_MULTIPLIERS.first}u;
  x = (x ^ (x >> 13u)) * ${HASH_MULTIPLIERS.second}u;
  return x ^ (x >> 16u);
}`;

const unary: Record<UnaryOp, (x: string) => string> = {
  neg: (x) => `-${x}`,
  exp: (x) => `exp(${x})`,
  log: (x) => `log(${x})`,
  sqrt: (x) => `sqrt(${x})`,
  sin: (x) => `sin(${x})`,
  cos: (x) => `cos(${x})`,
  // Some drivers compute tanh from exponentials, which overflow. It is 1 to within f32 well before 15.
  tanh: (x) => `tanh(clamp(${x}, -15.0, 15.0))`,
  sigmoid: (x) => `1.0 / (1.0 + exp(min(-${x}, 87.0)))`,
  relu: (x) => `max(${x}, 0.0)`,
  abs: (x) => `abs(${x})`,
  sign: (x) => `sign(${x})`,
  floor: (x) => `floor(${x})`,
};

const binary: Record<BinaryOp, (a: string, b: string) => string> = {
  add: (a, b) => `${a} + ${b}`,
  sub: (a, b) => `${a} - ${b}`,
  mul: (a, b) => `${a} * ${b}`,
  div: (a, b) => `${a} / ${b}`,
  maximum: (a, b) => `max(${a}, ${b})`,
  minimum: (a, b) => `min(${a}, ${b})`,
  greater: (a, b) => `select(0, 1, ${a} > ${b})`,
  equal: (a, b) => `select(0, 1, ${a} == ${b})`,
};

/** WGSL for element `i` of an expression node. */
export function elementExpression(
  { op, dtype, shape }: GraphNode,
  args: readonly GraphNode[],
  reads: readonly ElementReader[],
): string {
  const position = unravel('i', shape);
  const readBroadcast = (arg: number) => reads[arg](broadcastSourceIndex('i', shape, args[arg].shape));
  const readShifted = (arg: number, axis: number, by: string) =>
    reads[arg](ravel(position.with(axis, `(${position[axis]} ${by})`), args[arg].shape));
  const castToDtype = (value: string) => `${scalarType(dtype)}(${value})`;
  switch (op.kind) {
    case 'constant':
      return literal(op.value, dtype);
    case 'length':
      return castToDtype(u32(op.dim));
    case 'iota':
      return castToDtype('i');
    case 'uniform': {
      const key = `mix32(bitcast<u32>(${reads[0]('0u')}) ^ ${mix32(op.stream)}u)`;
      return `f32(mix32((i * ${HASH_MULTIPLIERS.golden}u) ^ ${key}) >> 8u) * 0x1p-24f`;
    }
    case 'unary':
      return unary[op.f](readBroadcast(0));
    case 'binary':
      return castToDtype(binary[op.f](readBroadcast(0), readBroadcast(1)));
    case 'where':
      return `select(${readBroadcast(2)}, ${readBroadcast(1)}, bool(${readBroadcast(0)}))`;
    case 'cast':
    case 'stopGradient':
    case 'broadcast':
      return castToDtype(readBroadcast(0));
    case 'reshape':
      return reads[0]('i');
    case 'transpose':
      return reads[0](
        ravel(
          position.map((_, axis) => position[op.order.indexOf(axis)]),
          args[0].shape,
        ),
      );
    case 'slice':
      return readShifted(0, op.axis, `+ ${op.start}u`);
    case 'concat': {
      // Both sides are evaluated; WGSL makes the one that is out of bounds harmless.
      const boundary = `${requireFixedDim(args[0].shape[op.axis], 'axis')}u`;
      return `select(${readShifted(1, op.axis, `- ${boundary}`)}, ${readShifted(0, op.axis, '')}, ${position[op.axis]} < ${boundary})`;
    }
    case 'gather':
      return reads[0](ravel([`u32(${reads[1](position[0])})`, position[1]], args[0].shape));
    default:
      throw new RangeError(`"${op.kind}" needs a kernel of its own`);
  }
}
