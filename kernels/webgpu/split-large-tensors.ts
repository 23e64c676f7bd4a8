import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { countBytes } from '../../shared/tensor/tensor.js';
import { concat } from '../graph/functions.js';
import type { Graph, GraphNode, OpOf, ValueType } from '../graph/ir.js';
import { requireFixedDim } from '../graph/shape.js';
import type { Tensor } from '../graph/tensor.js';
import { GraphBuilder } from '../graph/trace.js';

/** Rows `start` to `end` of a table. */
interface TableShard {
  readonly rows: Tensor;
  readonly start: number;
  readonly end: number;
}

const sum = (terms: Tensor[]) => terms.reduce((a, b) => a.add(b));

/**
 * Splits each mapped matrix that is too large for one buffer into shards of rows, and rewrites the gathers and products
 * that read it. A vocabulary's embedding table can exceed the 128 MiB that WebGPU guarantees.
 */
export function splitTables(graph: Graph, maxBytes: number): Graph {
  const byteSize = ({ dtype, shape }: ValueType) =>
    countBytes({ dtype, shape: shape.map((dim) => requireFixedDim(dim, 'A table')) });
  const isLarge = (node: Omit<GraphNode, 'args'>) =>
    node.op.kind === 'mapped' && node.shape.length === 2 && byteSize(node) > maxBytes;
  if (!graph.nodes.some(isLarge)) return graph;

  const variables = graph.nodes.flatMap(({ op, dtype, shape }) =>
    op.kind === 'variable' ? [[op.name, { dtype, shape }] as const] : [],
  );
  const trace = new GraphBuilder(Object.fromEntries(variables));
  const shardTable = (table: Tensor): TableShard[] => {
    const height = requireFixedDim(table.shape[0], 'A table');
    const op = table.op as OpOf<'mapped'>;
    const rowBytes = byteSize(table) / height;
    const rowsPerShard = Math.floor(maxBytes / rowBytes);
    return range(Math.ceil(height / rowsPerShard)).map((shardIndex) => {
      const start = shardIndex * rowsPerShard;
      const end = Math.min(height, (shardIndex + 1) * rowsPerShard);
      const type = { dtype: table.dtype, shape: table.shape.with(0, end - start) };
      return { rows: trace.node({ ...op, offset: op.offset + start * rowBytes }, [], type), start, end };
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
