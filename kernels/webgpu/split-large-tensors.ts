import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { BITS_PER_VALUE, QUANTIZATION_BLOCK } from '../../shared/tensor/compact.js';
import { concat } from '../graph/functions.js';
import type { Graph, GraphNode, OpOf, ValueType } from '../graph/ir.js';
import { requireFixedDim, type Shape } from '../graph/shape.js';
import type { Tensor } from '../graph/tensor.js';
import { GraphBuilder } from '../graph/trace.js';

/** Rows `start` to `end` of a table. */
interface TableShard {
  readonly rows: Tensor;
  readonly start: number;
  readonly end: number;
}

/** A loss reads the vocabulary in slices of this many rows, and one that lies in a single shard needs no copy. */
const SHARD_ROW_MULTIPLE = 4096;

const sum = (terms: Tensor[]) => terms.reduce((a, b) => a.add(b));

const getHeight = ({ shape }: ValueType) => requireFixedDim(shape[0], 'A table');

/** The bytes that `count` values of a mapped tensor take, apart from their scales and in them. */
function countStoredBytes({ encoding }: OpOf<'mapped'>, count: number): { values: number; scales: number } {
  if (!encoding) return { values: 4 * count, scales: 0 };
  const scales = 'scalesOffset' in encoding ? (4 * count) / QUANTIZATION_BLOCK : 0;
  return { values: (count * BITS_PER_VALUE[encoding.name]) / 8, scales };
}

/** At least 1. A row that is too large on its own is refused when its buffer is allocated. */
function countRowsThatFit(op: OpOf<'mapped'>, [, width]: Shape, maxBytes: number): number {
  const { values, scales } = countStoredBytes(op, requireFixedDim(width, 'A table'));
  // A buffer's size is rounded up to 16 bytes.
  return Math.max(1, Math.floor((maxBytes - (maxBytes % 16)) / (values + scales)));
}

/** The same tensor without its first `count` values. */
function skipValues(op: OpOf<'mapped'>, count: number): OpOf<'mapped'> {
  const { values, scales } = countStoredBytes(op, count);
  const { encoding } = op;
  const rest = { ...op, offset: op.offset + values };
  if (!encoding || !('scalesOffset' in encoding)) return rest;
  return { ...rest, encoding: { ...encoding, scalesOffset: encoding.scalesOffset + scales } };
}

/**
 * Splits each mapped matrix that is too large for one buffer into shards of rows, and rewrites the gathers, slices and
 * products that read it. A vocabulary's embedding table can exceed the 128 MiB that WebGPU guarantees.
 */
export function splitTables(graph: Graph, maxBytes: number): Graph {
  const isLarge = (node: Omit<GraphNode, 'args'>) =>
    node.op.kind === 'mapped' &&
    node.shape.length === 2 &&
    countRowsThatFit(node.op, node.shape, maxBytes) < getHeight(node);
  if (!graph.nodes.some(isLarge)) return graph;

  const variables = graph.nodes.flatMap(({ op, dtype, shape }) =>
    op.kind === 'variable' ? [[op.name, { dtype, shape }] as const] : [],
  );
  const trace = new GraphBuilder(Object.fromEntries(variables));
  const shardTable = (table: Tensor): TableShard[] => {
    const height = getHeight(table);
    const op = table.op as OpOf<'mapped'>;
    const width = requireFixedDim(table.shape[1], 'A table');
    const rowsThatFit = countRowsThatFit(op, table.shape, maxBytes);
    const rowsPerShard =
      rowsThatFit > SHARD_ROW_MULTIPLE ? rowsThatFit - (rowsThatFit % SHARD_ROW_MULTIPLE) : rowsThatFit;
    return range(Math.ceil(height / rowsPerShard)).map((shardIndex) => {
      const start = shardIndex * rowsPerShard;
      const end = Math.min(height, (shardIndex + 1) * rowsPerShard);
      const type = { dtype: table.dtype, shape: table.shape.with(0, end - start) };
      return { rows: trace.node(skipValues(op, start * width), [], type), start, end };
    });
  };
  const rebuild = (node: GraphNode, args: Tensor[]): Tensor => {
    const { op } = node;
    const [a, b] = args;
    if (op.kind === 'gather' && isLarge(a)) {
      const shardResults = shardTable(a).map(({ rows, start, end }) => {
        const clampedIndices = b.maximum(start).minimum(end - 1);
        return rows.gather(clampedIndices.sub(start)).where(clampedIndices.equal(b).reshape([-1, 1]), 0);
      });
      return sum(shardResults);
    }
    if (op.kind === 'slice' && op.axis === 0 && isLarge(a)) {
      const sliceEnd = op.start + getHeight(node);
      const pieces = shardTable(a)
        .filter(({ start, end }) => start < sliceEnd && end > op.start)
        .map(({ rows, start, end }) =>
          rows.slice(0, Math.max(op.start, start) - start, Math.min(sliceEnd, end) - start),
        );
      return concat(pieces, 0);
    }
    if (op.kind === 'matmul' && isLarge(b) && !op.transposeA) {
      return op.transposeB
        ? concat(
            shardTable(b).map(({ rows }) => a.matmul(rows, op)),
            1,
          )
        : sum(shardTable(b).map(({ rows, start, end }) => a.slice(1, start, end).matmul(rows)));
    }
    return trace.node(op, args, node);
  };

  const tensors: Tensor[] = [];
  for (const node of graph.nodes) {
    const args = node.args.map((arg) => tensors[arg]);
    tensors.push(rebuild(node, args));
  }
  for (const [name, node] of Object.entries(graph.updates)) trace.assign(name, tensors[node]);
  for (const { variable, start, values } of graph.splices)
    trace.splice((graph.nodes[variable].op as OpOf<'variable'>).name, tensors[start], tensors[values]);
  return trace.finish(
    graph.inputs,
    mapValues(graph.outputs, (node) => tensors[node]),
  );
}
