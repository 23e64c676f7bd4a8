import { mix32 } from '../../shared/random/seeded.js';
import { countElements } from '../../shared/tensor/tensor.js';
import {
  type BinaryOp,
  type Graph,
  HASH_MULTIPLIERS,
  isLeaf,
  type LeafOp,
  type Op,
  type OpOf,
  type SlidingWindow,
  type UnaryOp,
} from '../graph/ir.js';
import { resolveDim, resolveShape, type Sizes } from '../graph/shape.js';

export interface ReferenceValue {
  readonly shape: readonly number[];
  readonly data: ArrayLike<number>;
}

type Position = readonly number[];

/** Computes every node in float64, by the plainest loops. The oracle that the fast back ends are tested against. */
export function interpret(graph: Graph, readLeaf: (op: LeafOp) => ReferenceValue, sizes: Sizes): ReferenceValue[] {
  const values: ReferenceValue[] = [];
  for (const { op, args, shape } of graph.nodes) {
    const operands = args.map((arg) => values[arg]);
    values.push(isLeaf(op) ? readLeaf(op) : evaluateOp(op, operands, resolveShape(shape, sizes), sizes));
  }
  return values;
}

function* positions(shape: readonly number[]): Generator<Position> {
  const position = shape.map(() => 0);
  for (let remaining = countElements(shape); remaining > 0; remaining--) {
    yield position;
    for (let axis = shape.length - 1; axis >= 0 && ++position[axis] === shape[axis]; axis--) position[axis] = 0;
  }
}

/** Broadcasts: `shape` aligns with `position` on the right, and an axis of length 1 stays at 0. */
function flatIndex(shape: readonly number[], position: Position): number {
  const skipped = position.length - shape.length;
  return shape.reduce((sum, length, axis) => sum * length + (length === 1 ? 0 : position[skipped + axis]), 0);
}

const valueAt = ({ shape, data }: ReferenceValue, position: Position) => data[flatIndex(shape, position)];

const unary: Record<UnaryOp, (x: number) => number> = {
  neg: (x) => -x,
  exp: Math.exp,
  log: Math.log,
  sqrt: Math.sqrt,
  sin: Math.sin,
  cos: Math.cos,
  tanh: Math.tanh,
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  relu: (x) => Math.max(x, 0),
  abs: Math.abs,
  sign: Math.sign,
  floor: Math.floor,
};

const binary: Record<BinaryOp, (a: number, b: number) => number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  maximum: Math.max,
  minimum: Math.min,
  greater: (a, b) => Number(a > b),
  equal: (a, b) => Number(a === b),
};

function evaluateOp(
  op: Exclude<Op, LeafOp>,
  [a, b, c]: ReferenceValue[],
  shape: number[],
  sizes: Sizes,
): ReferenceValue {
  const data = new Float64Array(countElements(shape));
  const fill = (f: (position: Position, index: number) => number) => {
    let index = 0;
    for (const position of positions(shape)) data[index] = f(position, index++);
  };
  const add = (position: Position, amount: number) => {
    data[flatIndex(shape, position)] += amount;
  };

  switch (op.kind) {
    case 'constant':
      fill(() => op.value);
      break;
    case 'literal':
      data.set(op.values);
      break;
    case 'length':
      fill(() => resolveDim(op.dim, sizes));
      break;
    case 'iota':
      fill((_, index) => index);
      break;
    case 'uniform': {
      const key = mix32(a.data[0] ^ mix32(op.stream));
      fill((_, index) => (mix32(Math.imul(index, HASH_MULTIPLIERS.golden) ^ key) >>> 8) / 2 ** 24);
      break;
    }
    case 'unary':
      fill((p) => unary[op.f](valueAt(a, p)));
      break;
    case 'binary':
      fill((p) => binary[op.f](valueAt(a, p), valueAt(b, p)));
      break;
    case 'where':
      fill((p) => valueAt(valueAt(a, p) !== 0 ? b : c, p));
      break;
    case 'cast':
      fill((p) => Math.trunc(valueAt(a, p)));
      break;
    case 'stopGradient':
    case 'reshape':
      data.set(a.data);
      break;
    case 'broadcast':
      fill((p) => valueAt(a, p));
      break;
    case 'transpose':
      fill((p) =>
        valueAt(
          a,
          p.map((_, axis) => p[op.order.indexOf(axis)]),
        ),
      );
      break;
    case 'slice':
      fill((p) => valueAt(a, p.with(op.axis, p[op.axis] + op.start)));
      break;
    case 'concat':
      fill((p) =>
        p[op.axis] < a.shape[op.axis] ? valueAt(a, p) : valueAt(b, p.with(op.axis, p[op.axis] - a.shape[op.axis])),
      );
      break;
    case 'reduce': {
      const span = a.shape.map((length, axis) => (op.axes.includes(axis) ? length : 1));
      fill((p) => {
        const shift = (offset: Position) => p.map((start, axis) => start + offset[axis]);
        return reduce[op.f](Array.from(positions(span), (offset) => valueAt(a, shift(offset))));
      });
      break;
    }
    case 'logSoftmax': {
      const width = shape[shape.length - 1];
      for (let start = 0; start < data.length; start += width) {
        const row = Array.from({ length: width }, (_, column) => a.data[start + column]);
        const largest = reduce.max(row);
        const logSum = Math.log(reduce.sum(row.map((value) => Math.exp(value - largest))));
        data.set(
          row.map((value) => value - largest - logSum),
          start,
        );
      }
      break;
    }
    case 'matmul': {
      const [rows, columns] = shape.slice(-2);
      const inner = a.shape[a.shape.length - (op.transposeA ? 2 : 1)];
      fill((p, index) => {
        const matrix = Math.floor(index / (rows * columns));
        const [i, j] = p.slice(-2);
        let sum = 0;
        for (let k = 0; k < inner; k++) {
          const left = a.data[matrix * rows * inner + (op.transposeA ? k * rows + i : i * inner + k)];
          sum += left * b.data[matrix * inner * columns + (op.transposeB ? j * inner + k : k * columns + j)];
        }
        return sum;
      });
      break;
    }
    case 'gather':
      fill(([row, column]) => valueAt(a, [b.data[row], column]));
      break;
    case 'scatterAdd':
      for (const [row, column] of positions(a.shape)) add([b.data[row], column], valueAt(a, [row, column]));
      break;
    case 'conv':
      convolve(op.window, shape, a.shape, b.shape, (out, image, filter) =>
        add(out, valueAt(a, image) * valueAt(b, filter)),
      );
      break;
    case 'convImageGradient':
      convolve(op.window, a.shape, shape, b.shape, (out, image, filter) =>
        add(image, valueAt(a, out) * valueAt(b, filter)),
      );
      break;
    case 'convFilterGradient':
      convolve(op.window, a.shape, b.shape, shape, (out, image, filter) =>
        add(filter, valueAt(a, out) * valueAt(b, image)),
      );
      break;
    case 'pool':
      fill((out) => reduce.sum(poolWeights(op, out, a).map(([pixel, weight]) => weight * valueAt(a, pixel))));
      break;
    case 'poolGradient':
      for (const out of positions(a.shape))
        for (const [pixel, weight] of poolWeights(op, out, b)) add(pixel, weight * valueAt(a, out));
      break;
    case 'fused':
      throw new RangeError(`The reference back end does not fuse "${op.name}"`);
    default:
      op satisfies never;
  }
  return { shape, data };
}

const reduce = {
  sum: (values: number[]) => values.reduce((sum, value) => sum + value),
  max: (values: number[]) => values.reduce((best, value) => Math.max(best, value)),
  argmax: (values: number[]): number => values.indexOf(reduce.max(values)),
};

/** The image pixels under the window at (y, x), each with its place in the window. */
function* taps({ size, stride, padding }: SlidingWindow, y: number, x: number, [, , height, width]: readonly number[]) {
  for (const [dy, dx] of positions([size, size])) {
    const row = y * stride - padding + dy;
    const column = x * stride - padding + dx;
    if (row >= 0 && row < height && column >= 0 && column < width) yield { row, column, dy, dx };
  }
}

/** Visits each product in a convolution. */
function convolve(
  window: SlidingWindow,
  outShape: readonly number[],
  imageShape: readonly number[],
  [outChannels, channelsPerGroup]: readonly number[],
  visit: (out: Position, image: Position, filter: Position) => void,
): void {
  const groups = imageShape[1] / channelsPerGroup;
  for (const [n, outChannel, y, x, channel] of positions([...outShape, channelsPerGroup])) {
    const groupStart = Math.floor((outChannel * groups) / outChannels) * channelsPerGroup;
    for (const { row, column, dy, dx } of taps(window, y, x, imageShape)) {
      visit([n, outChannel, y, x], [n, groupStart + channel, row, column], [outChannel, channel, dy, dx]);
    }
  }
}

/** The pixels that make up one pooled value, each with its weight. */
function poolWeights(
  { f, window }: OpOf<'pool' | 'poolGradient'>,
  [n, channel, y, x]: Position,
  image: ReferenceValue,
): [Position, number][] {
  const pixels = Array.from(taps(window, y, x, image.shape), ({ row, column }) => [n, channel, row, column]);
  if (f === 'mean') return pixels.map((pixel) => [pixel, 1 / window.size ** 2]);
  return [[pixels[Math.max(0, reduce.argmax(pixels.map((pixel) => valueAt(image, pixel))))], 1]];
}
