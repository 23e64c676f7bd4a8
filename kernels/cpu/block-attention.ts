// Causal attention, one block of queries at a time, so that memory grows with a text's length and not with its square.
import { attentionOperands, type FusedOpOf, type VisibilityRule } from '../graph/fused-ops.js';
import { requireFixedDim, type Shape } from '../graph/shape.js';
import { QUERIES_PER_BLOCK } from './memory-limits.js';
import type { OnnxModelBuilder } from './onnx-builder.js';

/** A hidden key's score is lowered by this, times how far it is from being seen. */
const MASK_SCALE = 1e30;

/** In a Reshape, keeps an axis's length. */
const SAME = 0;

/** Lowers the fused attention ops of one model. The three gradients of an attention come from one loop. */
export class BlockAttention {
  readonly #gradients = new Map<string, string[]>();

  constructor(private readonly model: OnnxModelBuilder) {}

  /** `shapes` are those of the queries and of the keys. */
  lower(
    op: FusedOpOf<'attention' | 'attentionGradient'>,
    operands: readonly string[],
    shapes: readonly Shape[],
  ): string {
    if (!op.causal) throw new RangeError('The CPU back end fuses only causal attention');
    const createLoop = () => new AttentionLoop(this.model, op, operands, shapes);
    if (op.name === 'attention') return createLoop().attend();
    const key = String([op.window, operands]);
    const gradients = this.#gradients.get(key) ?? createLoop().differentiate(operands[operands.length - 1]);
    this.#gradients.set(key, gradients);
    return gradients[attentionOperands.indexOf(op.of)];
  }
}

/** One turn's block. Query heads that share a key-value head are stacked, so it has group size times block size rows. */
interface Block {
  /** [batch, keyValueHeads, rows, width] */
  readonly queries: string;
  /** [batch, keyValueHeads, rows, visible keys] */
  readonly probabilities: string;
  /** Takes the block's rows of [batch, time, heads, width], and lays them out as `queries` are. */
  takeRows(x: string): string;
  /** The reverse: appends rows that are laid out as `queries` are to [batch, earlier queries, heads, width]. */
  appendRows(earlier: string, rows: string): string;
  /** Takes the visible keys along an axis. */
  takeKeys(x: string, axis: number): string;
  /** Adds [batch, keyValueHeads, width, visible keys] into the same for all keys. */
  addToKeys(sum: string, part: string): string;
}

const integers = (model: OnnxModelBuilder, ...values: number[]) => model.constant('int64', values);

const transpose = (model: OnnxModelBuilder, x: string, perm: number[]) => model.node('Transpose', [x], { perm });

const multiply = (model: OnnxModelBuilder, a: string, b: string, { transA = 0, transB = 0 } = {}) =>
  model.node('com.microsoft.FusedMatMul', [a, b], { transA, transB });

/** From [batch, time, heads, width]. */
const HEADS_FIRST = [0, 2, 1, 3];
const TIME_LAST = [0, 2, 3, 1];

class AttentionLoop {
  readonly #queries: string;
  readonly #keys: string;
  readonly #values: string;
  readonly #visibility: string;
  readonly #time: string;
  readonly #heads: number;
  readonly #keyValueHeads: number;
  readonly #width: number;

  constructor(
    private readonly outer: OnnxModelBuilder,
    private readonly rule: VisibilityRule,
    [queries, keys, values, visibility]: readonly string[],
    [queryShape, keyShape]: readonly Shape[],
  ) {
    this.#queries = queries;
    this.#keys = keys;
    this.#values = values;
    this.#visibility = visibility;
    this.#time = outer.shape([queryShape[1]]);
    this.#heads = requireFixedDim(queryShape[2], 'The heads');
    this.#keyValueHeads = requireFixedDim(keyShape[2], 'The heads');
    this.#width = requireFixedDim(queryShape[3], 'A head');
  }

  attend(): string {
    const values = transpose(this.outer, this.#values, HEADS_FIRST);
    const [result] = this.#forEachBlock([this.#noRows()], (model, block, [earlier]) => [
      block.appendRows(earlier, multiply(model, block.probabilities, block.takeKeys(values, 2))),
    ]);
    return result;
  }

  /** The gradients of the queries, the keys and the values. It needs neither the result nor any stored score. */
  differentiate(resultGradient: string): string[] {
    const { outer } = this;
    const keys = transpose(outer, this.#keys, HEADS_FIRST);
    const values = transpose(outer, this.#values, TIME_LAST);
    const zeros = outer.node('Expand', [outer.constant('float32', 0), outer.node('Shape', [values])]);
    const [queryGradient, ...transposed] = this.#forEachBlock([this.#noRows(), zeros, zeros], (model, block, sums) => {
      const { queries, probabilities } = block;
      const gradient = block.takeRows(resultGradient);
      const weighted = model.node('Mul', [multiply(model, gradient, block.takeKeys(values, 3)), probabilities]);
      const rowSums = model.node('ReduceSum', [weighted, integers(model, 3)]);
      const scoreGradient = model.node('Sub', [weighted, model.node('Mul', [probabilities, rowSums])]);
      return [
        block.appendRows(sums[0], multiply(model, scoreGradient, block.takeKeys(keys, 2))),
        block.addToKeys(sums[1], multiply(model, queries, scoreGradient, { transA: 1 })),
        block.addToKeys(sums[2], multiply(model, gradient, probabilities, { transA: 1 })),
      ];
    });
    return [queryGradient, ...transposed.map((each) => transpose(outer, each, [0, 3, 1, 2]))];
  }

  #noRows(): string {
    const { outer } = this;
    return outer.node('Slice', [this.#queries, integers(outer, 0), integers(outer, 0), integers(outer, 1)]);
  }

  #forEachBlock(
    initial: readonly string[],
    body: (model: OnnxModelBuilder, block: Block, carried: string[]) => string[],
  ): string[] {
    const { outer } = this;
    const keys = transpose(outer, this.#keys, TIME_LAST);
    // [batch, 1, columns, keys]
    const visibility = outer.node('Unsqueeze', [
      transpose(outer, outer.cast(this.#visibility, 'float32'), [0, 2, 1]),
      integers(outer, 1),
    ]);
    const turns = outer.node('Div', [
      outer.node('Add', [this.#time, integers(outer, QUERIES_PER_BLOCK - 1)]),
      integers(outer, QUERIES_PER_BLOCK),
    ]);
    return outer.loop(outer.reshape(turns, []), initial, (model, turn, carried) =>
      body(model, this.#emitBlock(model, turn, keys, visibility), carried),
    );
  }

  #emitBlock(model: OnnxModelBuilder, turn: string, keys: string, visibility: string): Block {
    const slice = (x: string, axis: number, from: string, to: string) =>
      model.node('Slice', [x, from, to, integers(model, axis)]);
    const reshape = (x: string, ...shape: number[]) => model.node('Reshape', [x, integers(model, ...shape)]);
    const start = model.node('Mul', [turn, integers(model, QUERIES_PER_BLOCK)]);
    const end = model.node('Min', [model.node('Add', [start, integers(model, QUERIES_PER_BLOCK)]), this.#time]);

    // No query sees a key past `end`. With a window, none sees a key before `firstKey` either.
    const earlierKeysBias = this.#emitBias(model, slice(visibility, 3, integers(model, 0), end), start, end);
    const firstKey =
      this.rule.window === undefined
        ? integers(model, 0)
        : model.node('ArgMax', [model.node('ReduceMax', [earlierKeysBias, integers(model, 0, 1, 2)], { keepdims: 0 })]);
    const takeKeys = (x: string, axis: number) => slice(x, axis, firstKey, end);
    const bias = this.rule.window === undefined ? earlierKeysBias : takeKeys(earlierKeysBias, 3);

    const takeRows = (x: string) =>
      reshape(transpose(model, slice(x, 1, start, end), HEADS_FIRST), SAME, this.#keyValueHeads, -1, this.#width);
    const queries = takeRows(this.#queries);
    const scores = reshape(multiply(model, queries, takeKeys(keys, 3)), SAME, this.#heads, -1, SAME);
    const probabilities = model.node('Softmax', [model.node('Add', [scores, bias])], { axis: -1 });
    const padding = model.node('Concat', [firstKey, model.node('Sub', [this.#time, end])], { axis: 0 });
    return {
      queries,
      probabilities: reshape(probabilities, SAME, this.#keyValueHeads, -1, SAME),
      takeRows,
      appendRows: (earlier, rows) =>
        model.node('Concat', [earlier, transpose(model, reshape(rows, SAME, this.#heads, -1, SAME), HEADS_FIRST)], {
          axis: 1,
        }),
      takeKeys,
      addToKeys: (sum, part) => model.node('Add', [sum, model.node('Pad', [part, padding, '', integers(model, 3)])]),
    };
  }

  /**
   * 0 where a query from `start` to `end` sees a key before `end`, and otherwise hugely negative. [batch, 1, queries, keys]
   * It is float arithmetic on whole numbers, because the runtime's comparisons and `Where` are several times slower.
   */
  #emitBias(model: OnnxModelBuilder, visibility: string, start: string, end: string): string {
    const constant = (value: number) => model.constant('float32', value);
    const subtract = (a: string, b: string) => model.node('Sub', [a, b]);
    const column = (index: number) =>
      model.node('Slice', [visibility, integers(model, index), integers(model, index + 1), integers(model, 2)]);
    const ofQueries = (x: string) =>
      transpose(model, model.node('Slice', [x, start, end, integers(model, 3)]), [0, 1, 3, 2]);
    const count = model.cast(model.reshape(end, []), 'float32');
    const indices = model.reshape(model.node('Range', [constant(0), count, constant(1)]), [1, 1, 1, -1]);

    // Each is negative where its rule hides the key.
    const margins = [
      subtract(subtract(column(0), constant(1)), ofQueries(indices)),
      subtract(ofQueries(indices), indices),
    ];
    if (this.rule.window !== undefined)
      margins.push(subtract(column(1), subtract(ofQueries(column(1)), constant(this.rule.window - 1))));
    const margin = margins.reduce((least, each) => model.node('Min', [least, each]), constant(0));
    return model.node('Mul', [margin, constant(MASK_SCALE)]);
  }
}
