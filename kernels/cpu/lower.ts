import { mix32 } from '../../shared/random/seeded.js';
import type { InferenceOp } from '../graph/fused-ops.js';
import { findConsumers, type Graph, type GraphNode, HASH_MULTIPLIERS } from '../graph/ir.js';
import { invertPermutation, padRank, requireFixedDim, resolveShape, type Shape } from '../graph/shape.js';
import { BlockAttention } from './block-attention.js';
import { lowerWindowOp } from './conv-pool.js';
import { lowerInferenceOp } from './inference-ops.js';
import { MappedMatrix } from './mapped-matrix.js';
import { OnnxModelBuilder } from './onnx-builder.js';
import { emitIota, emitStandardOp } from './standard-ops.js';

/**
 * How a session gets mapped tensors. They are inputs (`fed`), or it reads them from their files (`mapped`), and may also make
 * its own copy for matrix products (`packed`), for which it may first convert 16-bit values to float32 (`widened`).
 */
export type WeightAccess = 'fed' | 'mapped' | 'packed' | 'widened';

/**
 * Translates a graph to an ONNX model. Its inputs are `input:<name>`, `variable:<name>`, `size:<name>` and, if weights are
 * fed, `mapped:<position>.<index>`. Its outputs are `node:<position>`.
 */
export function lowerToOnnx(graph: Graph, { access, threads }: { access: WeightAccess; threads: number }) {
  const { model, savesMemory } = new GraphToOnnxConverter(graph, access, threads);
  return model.encode({ ordered: savesMemory });
}

/** Where the axes of an image go in the batch-last layout that `lowerWindowOp` works in. */
const BATCH_LAST = [1, 2, 3, 0];
const makesBatchLast = new Set(['conv', 'convImageGradient', 'pool', 'poolGradient']);
/** These work in either layout, so an image stays batch-last from one window op to the next. */
const keepsLayout = new Set(['unary', 'binary', 'where', 'cast', 'stopGradient', 'broadcast', 'reduce']);
/** ONNX Runtime cannot infer the named sizes of these ops' results. */
const hidesShape = new Set(['reshape', 'broadcast', 'fused']);

class GraphToOnnxConverter {
  readonly model = new OnnxModelBuilder();
  /** Whether the model computes something again or in parts to save memory, which works only in the graph's order. */
  savesMemory = false;
  readonly #nodes: readonly GraphNode[];
  readonly #consumers: number[][];
  readonly #values: ({ name: string; batchLast: boolean } | MappedMatrix)[] = [];
  readonly #attention = new BlockAttention(this.model);

  constructor(
    graph: Graph,
    private readonly access: WeightAccess,
    private readonly threads: number,
  ) {
    this.#nodes = graph.nodes;
    this.#consumers = findConsumers(graph);
    for (const node of graph.nodes) this.#values.push(this.#toMappedMatrix(node) ?? this.#compute(node));
    for (const [id, { dtype, shape }] of graph.nodes.entries()) {
      if (this.#consumers[id].includes(-1)) this.model.output(`node:${id}`, this.#value(id), dtype, shape);
    }
  }

  #compute(node: GraphNode): { name: string; batchLast: boolean } {
    const { kind } = node.op;
    const isBatchLast = (id: number) => 'batchLast' in this.#values[id] && this.#values[id].batchLast;
    const batchLast = makesBatchLast.has(kind) || (keepsLayout.has(kind) && node.args.some(isBatchLast));
    const name = this.#readMapped(node) ?? this.#gemmWithAddend(node) ?? this.#lower(node, batchLast);
    if (hidesShape.has(kind) && !batchLast) this.model.declareShape(name, node.dtype, node.shape);
    return { name, batchLast };
  }

  /** A mapped tensor, or a slice of its rows. Neither is computed until it is read. */
  #toMappedMatrix({ op, args, dtype, shape }: GraphNode): MappedMatrix | undefined {
    const { model } = this;
    if (op.kind === 'mapped') {
      const tensor = { ...op, dtype, shape: resolveShape(shape, {}) };
      return MappedMatrix.declare(model, `mapped:${this.#values.length}`, tensor, this.access === 'fed');
    }
    const source = this.#values[args[0]];
    if (op.kind !== 'slice' || op.axis !== 0 || !(source instanceof MappedMatrix)) return undefined;
    const bounds = [op.start, op.start + requireFixedDim(shape[0], 'axis')].map((row) =>
      model.constant('int64', [row]),
    );
    return source.selectRows('Slice', bounds, shape);
  }

  /** A gather or a product that needs no expansion of the whole mapped matrix that it reads. */
  #readMapped({ op, args, shape }: GraphNode): string | undefined {
    const [a, b] = args.map((arg) => this.#values[arg]);
    if (op.kind === 'gather' && a instanceof MappedMatrix)
      return a.selectRows('Gather', [this.#value(args[1])], shape).expand();
    return this.#isQuantizedProduct({ op, args })
      ? (b as MappedMatrix).multiplyQuantized(this.#value(args[0]))
      : undefined;
  }

  /** Only a decoding step prepacks its weights. */
  get #isDecoding(): boolean {
    return this.access === 'packed' || this.access === 'widened';
  }

  #isQuantizedProduct({ op, args }: Pick<GraphNode, 'op' | 'args'>): boolean {
    const weights = this.#values[args[1]];
    const isProjection = op.kind === 'matmul' && op.transposeB && !op.transposeA;
    return this.#isDecoding && isProjection && weights instanceof MappedMatrix && weights.isQuantized;
  }

  /** The ONNX name of a node's value in the requested layout, transposed if it was computed in the other. */
  #value(id: number, batchLast = false): string {
    const stored = this.#values[id];
    const value = stored instanceof MappedMatrix ? { name: this.#expand(stored), batchLast: false } : stored;
    const { shape } = this.#nodes[id];
    if (value.batchLast === batchLast || shape.length === 0) return value.name;
    const image = shape.length === 4 ? value.name : this.model.reshape(value.name, padRank(shape, 4));
    return this.model.node('Transpose', [image], { perm: batchLast ? BATCH_LAST : invertPermutation(BATCH_LAST) });
  }

  #expand(matrix: MappedMatrix): string {
    this.savesMemory ||= !matrix.isPlain && this.access !== 'widened';
    return matrix.expand();
  }

  #lower(node: GraphNode, batchLast: boolean): string {
    const { op, args, dtype, shape } = node;
    const { model } = this;
    const operands = args.map((arg) => this.#value(arg, batchLast));
    const [a, b] = operands;
    const argShape = (position: number) => this.#nodes[args[position]].shape;
    switch (op.kind) {
      case 'input':
      case 'variable':
        return model.input(`${op.kind}:${op.name}`, dtype, shape);
      case 'reshape':
        if (op.copy === undefined) return emitStandardOp(model, node, operands);
        this.savesMemory = true;
        return model.unsharedNode('Identity', operands);
      case 'fused':
        if (op.name !== 'attention' && op.name !== 'attentionGradient') {
          const shapes = args.map((arg) => this.#nodes[arg].shape);
          return lowerInferenceOp(model, op as InferenceOp, operands, shapes);
        }
        this.savesMemory = true;
        return this.#attention.lower(op, operands, [argShape(0), argShape(1)]);
      case 'uniform':
        return this.#uniform(a, op.stream, shape);
      case 'broadcast':
        return emitStandardOp(
          model,
          { ...node, shape: batchLast ? BATCH_LAST.map((axis) => shape[axis]) : shape },
          operands,
        );
      case 'reduce': {
        const axes = op.axes.map((axis) => (batchLast ? BATCH_LAST.indexOf(axis) : axis)).sort((x, y) => x - y);
        return emitStandardOp(model, { ...node, op: { ...op, axes } }, operands);
      }
      case 'unary': {
        const inner = this.#nodes[args[0]];
        const isSoftmax = op.f === 'exp' && inner.op.kind === 'logSoftmax' && this.#consumers[args[0]].length === 1;
        return isSoftmax
          ? model.node('Softmax', [this.#value(inner.args[0])], { axis: -1 })
          : emitStandardOp(model, node, operands);
      }
      case 'binary': {
        // With a scalar, ONNX Runtime loops along the last axis, and so takes a column one value at a time. A decoding
        // step's columns are short, and it would lose more to the reshapes.
        const isScalarOnColumn =
          !this.#isDecoding &&
          shape.length > 1 &&
          shape.at(-1) === 1 &&
          !batchLast &&
          args.some((arg) => this.#nodes[arg].shape.length === 0);
        if (!isScalarOnColumn) return emitStandardOp(model, node, operands);
        const flat = operands.map((operand, i) => (argShape(i).length ? model.reshape(operand, [-1]) : operand));
        return model.reshape(emitStandardOp(model, node, flat), shape);
      }
      case 'concat': {
        const flattenConcat = (id: number): number[] => {
          const inner = this.#nodes[id];
          return inner.op.kind === 'concat' && inner.op.axis === op.axis ? inner.args.flatMap(flattenConcat) : [id];
        };
        return emitStandardOp(
          model,
          node,
          args.flatMap(flattenConcat).map((id) => this.#value(id)),
        );
      }
      case 'matmul': {
        if (shape.length === 2) return emitStandardOp(model, node, operands);
        // The standard MatMul takes no transposes, and would copy a whole key cache at every step.
        return model.node('com.microsoft.FusedMatMul', operands, { transA: +op.transposeA, transB: +op.transposeB });
      }
      case 'scatterAdd': {
        const zeros = model.node('Expand', [model.constant(dtype, 0), model.shape(shape)]);
        const rows = model.reshape(b, [argShape(1)[0], 1]);
        // In ONNX Runtime 1.31, ScatterND loses updates on two threads. ScatterElements takes one value at a time.
        return this.threads === 1
          ? model.node('ScatterND', [zeros, model.cast(rows, 'int64'), a], { reduction: 'add' })
          : model.node('ScatterElements', [zeros, model.node('Expand', [rows, model.shape(argShape(0))]), a], {
              reduction: 'add',
            });
      }
      case 'conv':
      case 'convImageGradient':
      case 'convFilterGradient':
      case 'pool':
      case 'poolGradient':
        return lowerWindowOp(
          model,
          op,
          shape,
          args.map((arg) => ({
            shape: this.#nodes[arg].shape,
            value: (asBatchLast: boolean) => this.#value(arg, asBatchLast),
          })),
        );
      default:
        return emitStandardOp(model, node, operands);
    }
  }

  /** `alpha A B + beta C` as one Gemm. This folds a bias into its layer, and an SGD update into its gradient. */
  #gemmWithAddend({ op, args, shape }: GraphNode): string | undefined {
    if (op.kind !== 'binary' || (op.f !== 'add' && op.f !== 'sub') || shape.length !== 2) return undefined;
    const terms = args.map((arg, side) => this.#unwrapScale(arg, op.f === 'sub' && side === 1 ? -1 : 1));
    for (const [term, addend] of [terms, terms.toReversed()]) {
      const { op: inner, args: factors, shape: innerShape } = this.#nodes[term.id];
      if (inner.kind !== 'matmul' || this.#consumers[term.id].length > 1 || innerShape.includes(1)) continue;
      if (this.#isQuantizedProduct(this.#nodes[term.id])) continue;
      return this.model.node(
        'Gemm',
        [...factors, addend.id].map((id) => this.#value(id)),
        {
          transA: +inner.transposeA,
          transB: +inner.transposeB,
          alpha: { float: term.scale },
          beta: { float: addend.scale },
        },
      );
    }
    return undefined;
  }

  /** Unwraps a multiplication by a constant, if nothing else reads its result, and folds the constant into `scale`. */
  #unwrapScale(id: number, scale: number): { id: number; scale: number } {
    const { op, args } = this.#nodes[id];
    if (op.kind !== 'binary' || op.f !== 'mul' || this.#consumers[id].length > 1) return { id, scale };
    const factor = this.#nodes[args[1]].op;
    return factor.kind === 'constant' && factor.value !== 0
      ? { id: args[0], scale: scale * factor.value }
      : { id, scale };
  }

  /** The hash of the `uniform` primitive, in ONNX's integer operators. */
  #uniform(seed: string, stream: number, shape: Shape): string {
    const { model } = this;
    const uint32Constant = (value: number) => model.constant('uint32', value);
    const xor = (x: string, y: string) => model.node('BitwiseXor', [x, y]);
    const shift = (x: string, bits: number) =>
      model.node('BitShift', [x, uint32Constant(bits)], { direction: 'RIGHT' });
    const times = (x: string, factor: number) => model.node('Mul', [x, uint32Constant(factor)]);
    const xorShift = (x: string, bits: number) => xor(x, shift(x, bits));
    const mix = (x: string) =>
      xorShift(times(xorShift(times(xorShift(x, 16), HASH_MULTIPLIERS.first), 13), HASH_MULTIPLIERS.second), 16);
    const key = mix(xor(model.cast(seed, 'uint32'), uint32Constant(mix32(stream))));
    const bits = mix(xor(times(model.cast(emitIota(model, shape), 'uint32'), HASH_MULTIPLIERS.golden), key));
    return model.node('Mul', [model.cast(shift(bits, 8), 'float32'), model.constant('float32', 2 ** -24)]);
  }
}
