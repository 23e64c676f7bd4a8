import { range } from '../../shared/math.js';
import type { DType, MappedTensor } from '../../shared/tensor/tensor.js';
import type { FusedOpName } from './fused-ops.js';
import type { BinaryOp, Graph, Op, OpOf, UnaryOp, ValueType } from './ir.js';
import {
  broadcastShapes,
  type Dim,
  divideDims,
  formatShape,
  multiplyDims,
  requireFixedDim,
  type Shape,
  sameDim,
  sameShape,
} from './shape.js';

export type InputTypes = Readonly<Record<string, ValueType>>;
export type VariableTypes = Readonly<Record<string, ValueType | MappedTensor>>;
export type Traced<Names extends PropertyKey = string> = Readonly<Record<Names, Tensor>>;
export type Operand = Tensor | number;

/** Supplies the derivative of an element-wise function, where that takes fewer passes than the chain rule would. */
export interface CustomDerivative {
  /** The function's input. */
  readonly by: Tensor;
  slope(): Tensor;
}

/** From the gradient of an op's result, gives the gradient of its argument at `position`, or nothing if that is zero. */
export type CustomGradient = (gradient: Tensor, position: number) => Tensor | undefined;

/** The graph of a step while it is being built. Asking twice for the same computation gives the same tensor. */
export interface Trace {
  readonly variables: VariableTypes;
  /** By the function's output. */
  readonly derivatives: Map<Tensor, CustomDerivative>;
  /** By the op's result. */
  readonly customGradients: Map<Tensor, CustomGradient>;
  /** For each tensor that a backward pass computes again, the result of the body that it lies in. See `recomputed`. */
  readonly recomputedBodies: Map<Tensor, Tensor>;

  /** Whether to trace this operation as one fused op. */
  fuses(name: FusedOpName): boolean;
  /** Traces `body` with causal attention fused, which saves memory. The CPU back end fuses it only when it is asked to. */
  withFusedAttention<T>(body: () => T): T;
  /** Traces `body` with the back end's `InferenceOp`s fused. That changes rounding, and `body` then has no gradient. */
  withInferenceOps<T>(body: () => T): T;

  /** A variable, with the value that it had before this step. */
  variable(name: string): Tensor;
  /** Gives a variable a new value when the step ends. */
  assign(name: string, value: Tensor): void;
  /**
   * Overwrites part of a variable when the step ends, in place: `values` go from `start` on along its second-last axis.
   * That costs only as much as `values`, which is what a key-value cache needs.
   */
  splice(name: string, start: Tensor, values: Tensor): void;

  /** A scalar. The default type is float32. */
  constant(value: number, dtype?: DType): Tensor;
  /** A tensor of constants. If they are all equal it takes no memory. */
  literal(values: readonly number[], shape: readonly number[], dtype?: DType): Tensor;
  /** A dimension as a float scalar, such as the number of rows in this run's batch. */
  length(dim: Dim): Tensor;
  /** 0, 1, ... `length` - 1, as int32. */
  iota(length: Dim): Tensor;
  /** Values in [0, 1) that depend on `seed`, an int32 scalar. Each call draws from a stream of its own. */
  uniform(shape: Shape, seed: Tensor): Tensor;

  /** Adds a primitive. The caller has checked the arguments and worked out the type. */
  node(op: Op, args: readonly Tensor[], type: ValueType): Tensor;
  /** The graph of what the outputs and updates need, and nothing else. */
  finish(inputs: InputTypes, outputs: Traced): Graph;
}

export interface ReductionOptions {
  /** All axes if left out. Negative axes count from the end. */
  axis?: number | readonly number[];
  keepDims?: boolean;
}

/** A value in a step that is being traced. It has a type and a shape but no numbers: its methods add to the graph. */
export class Tensor implements ValueType {
  constructor(
    readonly trace: Trace,
    readonly id: number,
    readonly op: Op,
    readonly args: readonly Tensor[],
    readonly dtype: DType,
    readonly shape: Shape,
  ) {}

  get rank(): number {
    return this.shape.length;
  }

  neg(): Tensor {
    return this.#unary('neg');
  }

  exp(): Tensor {
    return this.#unary('exp');
  }

  log(): Tensor {
    return this.#unary('log');
  }

  sqrt(): Tensor {
    return this.#unary('sqrt');
  }

  sin(): Tensor {
    return this.#unary('sin');
  }

  cos(): Tensor {
    return this.#unary('cos');
  }

  tanh(): Tensor {
    return this.#unary('tanh');
  }

  sigmoid(): Tensor {
    return this.#unary('sigmoid');
  }

  relu(): Tensor {
    return this.#unary('relu');
  }

  abs(): Tensor {
    return this.#unary('abs');
  }

  sign(): Tensor {
    return this.#unary('sign');
  }

  floor(): Tensor {
    return this.#unary('floor');
  }

  square(): Tensor {
    return this.mul(this);
  }

  add(other: Operand): Tensor {
    return this.#binary('add', other);
  }

  sub(other: Operand): Tensor {
    return this.#binary('sub', other);
  }

  mul(other: Operand): Tensor {
    return other === 1 ? this : this.#binary('mul', other);
  }

  div(other: Operand): Tensor {
    return this.#binary('div', other);
  }

  maximum(other: Operand): Tensor {
    return this.#binary('maximum', other);
  }

  minimum(other: Operand): Tensor {
    return this.#binary('minimum', other);
  }

  /** 1 where this is greater, else 0. */
  greater(other: Operand): Tensor {
    return this.#binary('greater', other);
  }

  /** 1 where they are equal, else 0. */
  equal(other: Operand): Tensor {
    return this.#binary('equal', other);
  }

  /** This tensor where `condition` is not zero, and `otherwise` where it is. */
  where(condition: Tensor, otherwise: Operand): Tensor {
    const args = [condition, this, this.#toOperand(otherwise)];
    return this.#derive({ kind: 'where' }, broadcastShapes(...args.map((arg) => arg.shape)), args);
  }

  /** To `int32` it rounds toward zero. */
  cast(dtype: DType): Tensor {
    return dtype === this.dtype ? this : this.trace.node({ kind: 'cast' }, [this], { dtype, shape: this.shape });
  }

  stopGradient(): Tensor {
    return this.#derive({ kind: 'stopGradient' }, this.shape);
  }

  /** One length may be -1, and is then worked out from the rest. */
  reshape(target: Shape): Tensor {
    const inferredDim = divideDims(multiplyDims(this.shape), multiplyDims(target.filter((dim) => dim !== -1)));
    const shape = target.map((dim) => (dim === -1 && inferredDim !== undefined ? inferredDim : dim));
    if (!sameDim(multiplyDims(shape), multiplyDims(this.shape))) {
      throw new RangeError(`Cannot reshape ${formatShape(this.shape)} to ${formatShape(target)}`);
    }
    if (this.op.kind === 'reshape') return this.args[0].reshape(shape);
    return sameShape(shape, this.shape) ? this : this.#derive({ kind: 'reshape' }, shape);
  }

  broadcastTo(shape: Shape): Tensor {
    if (!sameShape(broadcastShapes(this.shape, shape), shape)) {
      throw new RangeError(`Cannot broadcast ${formatShape(this.shape)} to ${formatShape(shape)}`);
    }
    return sameShape(shape, this.shape) ? this : this.#derive({ kind: 'broadcast' }, shape);
  }

  /** Reorders the axes; by default swaps the last two. */
  transpose(axes: readonly number[] = [...range(this.rank - 2), -1, -2]): Tensor {
    const order = axes.map((axis) => this.axis(axis));
    if (order.length !== this.rank || new Set(order).size !== this.rank) {
      throw new RangeError(`[${axes}] does not reorder the axes of ${formatShape(this.shape)}`);
    }
    return this.#derive(
      { kind: 'transpose', order },
      order.map((axis) => this.shape[axis]),
    );
  }

  slice(dimension: number, start: number, end: number): Tensor {
    const axis = this.axis(dimension);
    if (start < 0 || start >= end || end > requireFixedDim(this.shape[axis], 'A sliced axis')) {
      throw new RangeError(`Cannot take ${start}..${end} of axis ${axis} of ${formatShape(this.shape)}`);
    }
    return this.#derive({ kind: 'slice', axis, start }, this.shape.with(axis, end - start));
  }

  sum(options?: ReductionOptions): Tensor {
    return this.#reduce('sum', options);
  }

  max(options?: ReductionOptions): Tensor {
    return this.#reduce('max', options);
  }

  min(options?: ReductionOptions): Tensor {
    return this.neg().max(options).neg();
  }

  /** The position of the first largest value. */
  argmax(axis = -1): Tensor {
    return this.#reduce('argmax', { axis });
  }

  mean(options?: ReductionOptions): Tensor {
    const count = multiplyDims(this.#resolveAxes(options).map((axis) => this.shape[axis]));
    return this.sum(options).div(this.trace.length(count));
  }

  /** The population variance. */
  variance(options?: ReductionOptions): Tensor {
    const centred = this.sub(this.mean({ ...options, keepDims: true }));
    return centred.square().mean(options);
  }

  /** Along the last axis. */
  logSoftmax(): Tensor {
    return this.#requireFloat('logSoftmax').#derive({ kind: 'logSoftmax' }, this.shape);
  }

  softmax(): Tensor {
    return this.logSoftmax().exp();
  }

  /** Multiplies the last two axes. The leading axes must agree, unless `other` is a single matrix. */
  matmul(other: Tensor, { transposeA = false, transposeB = false } = {}): Tensor {
    const matrixDims = ({ shape }: Tensor, transposed: boolean): Dim[] =>
      transposed ? shape.slice(-2).reverse() : shape.slice(-2);
    const [rows, inner] = matrixDims(this.#requireFloat('matmul'), transposeA);
    const [otherInner, columns] = matrixDims(other.#requireFloat('matmul'), transposeB);
    const leading = this.shape.slice(0, -2);
    const flatten = this.rank > 2 && other.rank === 2 && !transposeA;
    if (
      this.rank < 2 ||
      other.rank < 2 ||
      !sameDim(inner, otherInner) ||
      !(flatten || sameShape(leading, other.shape.slice(0, -2)))
    ) {
      throw new RangeError(`Cannot multiply ${formatShape(this.shape)} by ${formatShape(other.shape)}`);
    }
    const shape = [...leading, rows, columns];
    if (flatten) return this.reshape([-1, inner]).matmul(other, { transposeB }).reshape(shape);
    return this.#derive({ kind: 'matmul', transposeA, transposeB }, shape, [this, other]);
  }

  /** The rows at `indices`, each of which must lie in [0, rows). */
  gather(indices: Tensor): Tensor {
    if (indices.dtype !== 'int32') throw new TypeError('Indices must be int32');
    const table = this.reshape([this.shape[0], -1]);
    const flat = indices.reshape([-1]);
    const rows = this.#derive({ kind: 'gather' }, [flat.shape[0], table.shape[1]], [table, flat]);
    return rows.reshape([...indices.shape, ...this.shape.slice(1)]);
  }

  /** Counts a negative axis from the end, and checks that it exists. */
  axis(axis: number): number {
    if (axis < -this.rank || axis >= this.rank) throw new RangeError(`${formatShape(this.shape)} has no axis ${axis}`);
    return (axis + this.rank) % this.rank;
  }

  #derive(op: Op, shape: Shape, args: readonly Tensor[] = [this]): Tensor {
    return this.trace.node(op, args, { dtype: this.dtype, shape });
  }

  #requireFloat(opName: string): Tensor {
    if (this.dtype !== 'float32') throw new TypeError(`${opName} needs float32: cast the ${this.dtype} tensor first`);
    return this;
  }

  #toOperand(value: Operand): Tensor {
    if (typeof value === 'number') return this.trace.constant(value, this.dtype);
    if (value.dtype !== this.dtype)
      throw new TypeError(`Cannot mix ${this.dtype} with ${value.dtype}: cast one of them`);
    return value;
  }

  #unary(f: UnaryOp): Tensor {
    return this.#requireFloat(f).#derive({ kind: 'unary', f }, this.shape);
  }

  #binary(f: BinaryOp, value: Operand): Tensor {
    if (f === 'div') this.#requireFloat(f);
    const other = this.#toOperand(value);
    // A broadcast operand is used at its original shape, so that no element is computed or stored twice.
    const args = [this, other].map((arg) => (arg.op.kind === 'broadcast' ? arg.args[0] : arg));
    const result = this.#derive({ kind: 'binary', f }, broadcastShapes(args[0].shape, args[1].shape), args);
    return result.broadcastTo(broadcastShapes(this.shape, other.shape));
  }

  #resolveAxes({ axis = range(this.rank) }: ReductionOptions = {}): number[] {
    return [...new Set([axis].flat().map((each) => this.axis(each)))].sort((a, b) => a - b);
  }

  #reduce(f: OpOf<'reduce'>['f'], options?: ReductionOptions): Tensor {
    const axes = this.#resolveAxes(options);
    if (axes.length === 0) return this;
    const shape = this.shape.map((dim, axis) => (axes.includes(axis) ? 1 : dim));
    const dtype = f === 'argmax' ? 'int32' : 'float32';
    const reduced = this.trace.node({ kind: 'reduce', f, axes }, [this.#requireFloat(f)], { dtype, shape });
    return options?.keepDims ? reduced : reduced.reshape(shape.filter((_, axis) => !axes.includes(axis)));
  }
}
