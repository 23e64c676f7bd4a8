import { mix32 } from '../../shared/random/seeded.js';
import { type BinaryOp, type GraphNode, HASH_MULTIPLIERS, type Op, type UnaryOp } from '../graph/ir.js';
import { type Dim, multiplyDims, requireFixedDim, sameShape } from '../graph/shape.js';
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

/** The functions that WGSL lacks are in wgsl-helpers.ts. */
const unary: Record<UnaryOp, (x: string) => string> = {
  neg: (x) => `-${x}`,
  exp: (x) => `exp(${x})`,
  log: (x) => `log(${x})`,
  sqrt: (x) => `sqrt(${x})`,
  sin: (x) => `sin(wrapAngle(${x}))`,
  cos: (x) => `cos(wrapAngle(${x}))`,
  tanh: (x) => `boundedTanh(${x})`,
  sigmoid: (x) => `sigmoid(${x})`,
  relu: (x) => `relu(${x})`,
  abs: (x) => `abs(${x})`,
  sign: (x) => `signOrNan(${x})`,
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

const floatBinary: typeof binary = {
  ...binary,
  maximum: (a, b) => `maxOrNan(${a}, ${b})`,
  minimum: (a, b) => `minOrNan(${a}, ${b})`,
  equal: (a, b) => `floatsEqual(${a}, ${b})`,
};

/** WGSL for element `i` of an expression node. Every read is in bounds, in both arms of a `select`. */
export function elementExpression(
  { op, dtype, shape }: GraphNode,
  args: readonly GraphNode[],
  reads: readonly ElementReader[],
): string {
  const position = unravel('i', shape);
  const readBroadcast = (arg: number) => reads[arg](broadcastSourceIndex('i', shape, args[arg].shape));
  const readAt = (arg: number, axis: number, place: string) =>
    reads[arg](ravel(position.with(axis, `(${place})`), args[arg].shape));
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
      return castToDtype((dtype === 'float32' ? floatBinary : binary)[op.f](readBroadcast(0), readBroadcast(1)));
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
      return readAt(0, op.axis, `${position[op.axis]} + ${op.start}u`);
    case 'concat': {
      const place = position[op.axis];
      const boundary = requireFixedDim(args[0].shape[op.axis], 'axis');
      const first = readAt(0, op.axis, `min(${place}, ${boundary - 1}u)`);
      const second = readAt(1, op.axis, `max(${place}, ${boundary}u) - ${boundary}u`);
      return `select(${second}, ${first}, ${place} < ${boundary}u)`;
    }
    case 'gather':
      return readAt(0, 0, `min(u32(${reads[1](position[0])}), ${u32(args[0].shape[0])} - 1u)`);
    default:
      throw new RangeError(`"${op.kind}" needs a kernel of its own`);
  }
}

const isMultipleOf4 = (dim: Dim) => (typeof dim === 'number' ? dim : dim.factor) % 4 === 0;

/** Reads four elements of an expression node in one load, if it is a slice or a multiple of something that can be read so. */
export function vectorReader(
  { op, shape }: GraphNode,
  args: readonly GraphNode[],
  reads: readonly ElementReader[],
): ElementReader['vector'] {
  const vector = reads[0]?.vector;
  if (!vector) return undefined;
  if (op.kind === 'binary' && op.f === 'mul' && args[1].shape.length === 0 && sameShape(args[0].shape, shape))
    return (index) => `(${vector(index)} * ${reads[1]('0u')})`;
  if (op.kind !== 'slice') return undefined;
  const [run, wholeRun] = [shape, args[0].shape].map((dims) => multiplyDims(dims.slice(op.axis)));
  const offset = multiplyDims([op.start, ...shape.slice(op.axis + 1)]);
  if (![run, wholeRun, offset].every(isMultipleOf4)) return undefined;
  return (index) => vector(`(${index}) / ${u32(run)} * ${u32(wholeRun)} + (${index}) % ${u32(run)} + ${u32(offset)}`);
}
