import type { CompactEncoding } from '../../shared/tensor/compact.js';
import { type DType, describeSpec, type Tensors } from '../../shared/tensor/tensor.js';
import type { FusedOp } from './fused-ops.js';
import { type Dim, formatShape, resolveDim, type Shape, type Sizes } from './shape.js';

export type UnaryOp =
  'neg' | 'exp' | 'log' | 'sqrt' | 'sin' | 'cos' | 'tanh' | 'sigmoid' | 'relu' | 'abs' | 'sign' | 'floor';

/** Comparisons give 0 or 1 in the type of their operands: there is no boolean type. */
export type BinaryOp = 'add' | 'sub' | 'mul' | 'div' | 'maximum' | 'minimum' | 'greater' | 'equal';

/** A square window that slides over the last two axes of `[batch, channels, height, width]`. */
export interface SlidingWindow {
  readonly size: number;
  readonly stride: number;
  readonly padding: number;
}

interface Convolution {
  window: SlidingWindow;
  /** Lets a back end take a faster algorithm, which rounds differently. Models that were released without it keep their bits. */
  fastMath?: true;
}

/** The primitives. Every back end implements all but the fused ones, and everything else is composed from them. */
export type Op =
  | { kind: 'input'; name: string }
  | { kind: 'variable'; name: string }
  /** Frozen values that stay in a file, starting at byte `offset`. */
  | { kind: 'mapped'; file: string; offset: number; encoding?: CompactEncoding }
  | { kind: 'constant'; value: number }
  /** A table of constants in row-major order, such as a mask. It is part of the graph, so keep it small. */
  | { kind: 'literal'; values: readonly number[] }
  /** A length, as a scalar. */
  | { kind: 'length'; dim: Dim }
  /** 0, 1, 2, ... in row-major order. */
  | { kind: 'iota' }
  /** (seed) to values in [0, 1): a hash of seed, stream and position, so that every back end draws the same. */
  | { kind: 'uniform'; stream: number }
  | { kind: 'unary'; f: UnaryOp }
  | { kind: 'binary'; f: BinaryOp }
  /** (condition, ifNonZero, ifZero) */
  | { kind: 'where' }
  | { kind: 'cast' }
  | { kind: 'stopGradient' }
  /** With `copy` the shape stays the same, and what is computed from it must not be shared with equal nodes. */
  | { kind: 'reshape'; copy?: number }
  | { kind: 'broadcast' }
  | { kind: 'transpose'; order: readonly number[] }
  | { kind: 'slice'; axis: number; start: number }
  | { kind: 'concat'; axis: number }
  /** Reduced axes keep a length of 1. `argmax` has one axis and takes the first of equals. */
  | { kind: 'reduce'; f: 'sum' | 'max' | 'argmax'; axes: readonly number[] }
  /** Along the last axis. */
  | { kind: 'logSoftmax' }
  /** Both operands have the same leading axes. */
  | { kind: 'matmul'; transposeA: boolean; transposeB: boolean }
  /** (table [rows, width], indices [n]) to [n, width] */
  | { kind: 'gather' }
  /** (values [n, width], indices [n]) to [rows, width], added in the order of the indices. */
  | { kind: 'scatterAdd' }
  /** (image, filters [out, in / groups, size, size]). The shapes give the number of groups. */
  | ({ kind: 'conv' } & Convolution)
  /** (output gradient, filters) */
  | ({ kind: 'convImageGradient' } & Convolution)
  /** (output gradient, image) */
  | ({ kind: 'convFilterGradient' } & Convolution)
  /** (image). Padding counts as zeros in a mean, and never wins a maximum. */
  | { kind: 'pool'; f: 'max' | 'mean'; window: SlidingWindow }
  /** (output gradient, image). Of equal maxima the first takes the gradient, as in PyTorch. */
  | { kind: 'poolGradient'; f: 'max' | 'mean'; window: SlidingWindow }
  | FusedOp;

export type OpOf<Kind extends Op['kind']> = Extract<Op, { kind: Kind }>;

/** Ops whose values come from outside the graph. */
export type LeafOp = OpOf<'input' | 'variable' | 'mapped'>;

export const isLeaf = (op: Op): op is LeafOp => op.kind === 'input' || op.kind === 'variable' || op.kind === 'mapped';

export interface ValueType {
  readonly dtype: DType;
  readonly shape: Shape;
}

export interface GraphNode extends ValueType {
  readonly op: Op;
  /** Positions of earlier nodes. */
  readonly args: readonly number[];
}

/** A traced step, as plain data. Its nodes are listed in an order that keeps few values alive. Every node reads variables as they were before the step. */
export interface Graph {
  readonly nodes: readonly GraphNode[];
  readonly inputs: Readonly<Record<string, ValueType>>;
  readonly outputs: Readonly<Record<string, number>>;
  /** The node that each assigned variable becomes. */
  readonly updates: Readonly<Record<string, number>>;
  /** In-place writes to part of a variable. See `Trace.splice`. */
  readonly splices: readonly Splice[];
}

/** Writes `values` into `variable`, from `start` on along the second-last axis. All three are positions of nodes. */
export interface Splice {
  readonly variable: number;
  readonly values: number;
  readonly start: number;
}

/** The nodes whose values outlive a run. */
export const getResultNodes = ({ outputs, updates, splices }: Graph): number[] => [
  ...Object.values(outputs),
  ...Object.values(updates),
  ...splices.flatMap(({ values, start }) => [values, start]),
];

/** Multipliers of the `uniform` hash: Murmur3's finaliser, then the golden ratio that spreads positions. */
export const HASH_MULTIPLIERS = { first: 0x85ebca6b, second: 0xc2b2ae35, golden: 0x9e3779b9 } as const;

/** For each node, the nodes that read it. Being a result counts as a reader, -1. */
export function findConsumers(graph: Graph): number[][] {
  const consumers = graph.nodes.map((): number[] => []);
  for (const [id, node] of graph.nodes.entries()) for (const arg of node.args) consumers[arg].push(id);
  for (const id of getResultNodes(graph)) consumers[id].push(-1);
  return consumers;
}

/** Checks a run's inputs against the graph, and reads the named sizes off them. */
export function bindSizes(graph: Graph, inputs: Tensors): Sizes {
  const sizes: Record<string, number> = {};
  for (const [name, { dtype, shape }] of Object.entries(graph.inputs)) {
    const input = inputs[name];
    const fits = (dim: Dim, axis: number) => {
      if (typeof dim !== 'number' && dim.factor === 1 && dim.names.length === 1)
        sizes[dim.names[0]] ??= input.shape[axis];
      return input.shape[axis] > 0 && resolveDim(dim, sizes) === input.shape[axis];
    };
    if (input?.dtype !== dtype || input.shape.length !== shape.length || !shape.every(fits)) {
      throw new RangeError(
        `Input "${name}" must be ${dtype}${formatShape(shape)}, not ${input && describeSpec(input)}`,
      );
    }
  }
  return sizes;
}
