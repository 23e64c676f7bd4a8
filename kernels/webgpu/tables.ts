import { mapValues, range } from '../../shared/records.js';
import { concat } from '../graph/functions.js';
import type { Graph, Node, OpOf } from '../graph/ir.js';
import { fixed } from '../graph/shape.js';
import type { Tensor } from '../graph/tensor.js';
import { Trace } from '../graph/trace.js';

/** Rows `start` to `end` of a table. */
interface Part {
  readonly rows: Tensor;
  readonly start: number;
  readonly end: number;
}

const sum = (terms: Tensor[]) => terms.reduce((a, b) => a.add(b));

/**
 * Cuts each mapped matrix that one buffer cannot hold into parts by rows, and rewrites the gathers and products that read
 * it. A vocabulary's embeddings are over the 128 MiB that WebGPU guarantees.
 */
export function splitTables(graph: Graph, maxBytes: number): Graph {
  const bytesOf = ({ shape }: Pick<Node, 'shape'>) =>
    shape.reduce<number>((bytes, dim) => bytes * fixed(dim, 'A table'), 4);
  const isLarge = (node: Pick<Node, 'op' | 'shape'>) =>
    node.op.kind === 'mapped' && node.shape.length === 2 && bytesOf(node) > maxBytes;
  if (!graph.nodes.some(isLarge)) return graph;

  const variables = graph.nodes.flatMap(({ op, dtype, shape }) =>
    op.kind === 'variable' ? [[op.name, { dtype, shape }] as const] : [],
  );
  const trace = new Trace(Object.fromEntries(variables));
  const partsOf = (table: Tensor): Part[] => {
    const height = fixed(table.shape[0], 'A table');
    const op = table.op as OpOf<'mapped'>;
    const rowBytes = bytesOf(table) / height;
    const each = Math.floor(maxBytes / rowBytes);
    return range(Math.ceil(height / each)).map((part) => {
      const start = part * each;
      const end = Math.min(height, (part + 1) * each);
      const type = { dtype: table.dtype, shape: table.shape.with(0, end - start) };
      return { rows: trace.node({ ...op, offset: op.offset + start * rowBytes }, [], type), start, end };
    });
  };
  const rebuild = (node: Node, args: Tensor[]): Tensor => {
    const { op } = node;
    const [a, b] = args;
    if (op.kind === 'gather' && isLarge(a)) {
      const picked = partsOf(a).map(({ rows, start, end }) => {
        const inside = b.maximum(start).minimum(end - 1);
        return rows.gather(inside.sub(start)).where(inside.equal(b).reshape([-1, 1]), 0);
      });
      return sum(picked);
    }
    if (op.kind === 'matmul' && isLarge(b) && !op.transposeA) {
      return op.transposeB
        ? concat(
            partsOf(b).map(({ rows }) => a.matmul(rows, op)),
            1,
          )
        : sum(partsOf(b).map(({ rows, start, end }) => a.slice(1, start, end).matmul(rows)));
    }
    return trace.node(op, args, node);
  };

  const tensors: Tensor[] = [];
  for (const node of graph.nodes)
    tensors.push(
      rebuild(
        node,
        node.args.map((arg) => tensors[arg]),
      ),
    );
  for (const [name, node] of Object.entries(graph.updates)) trace.assign(name, tensors[node]);
  for (const { variable, start, values } of graph.splices)
    trace.splice((graph.nodes[variable].op as OpOf<'variable'>).name, tensors[start], tensors[values]);
  return trace.finish(
    graph.inputs,
    mapValues(graph.outputs, (node) => tensors[node]),
  );
}
