import { total } from '../../shared/records.js';
import { type Graph, isLeaf, type Node } from '../graph/ir.js';
import { product, sameDim } from '../graph/shape.js';
import { isExpression, isView } from './expressions.js';

/** WebGPU guarantees 8 storage buffers to a shader. One is written. */
export const MAX_READS = 7;
/** Bounds the size of a fused shader, and with it the time to compile it. */
const MAX_FUSED = 48;
/** Up to this many operations on one buffer are cheaper to repeat for each reader than to store. */
const MAX_REPEATED = 12;

export const isUploaded = ({ op }: Node) => isLeaf(op) || op.kind === 'literal';

/** Whether the node has a kernel of its own kind, as a product or a reduction does. */
export const isProducer = (node: Node) => !isExpression(node) && !isUploaded(node);

const pointwise = new Set(['unary', 'binary', 'where', 'cast', 'stopGradient', 'reshape', 'broadcast']);

/** Whether each element of `reader` needs only the element of `arg` that has the same index. */
export const isAligned = (reader: Node, arg: Node) =>
  pointwise.has(reader.op.kind) && sameDim(product(reader.shape), product(arg.shape));

/** Such a view divides by a size that is known only at run time, which is too slow for a product's inner loop. */
const isDearView = ({ op, shape }: Node) =>
  op.kind === 'transpose' && shape.slice(1).some((dim) => typeof dim !== 'number');

/** What a node's kernel would hold: how many nodes it involves, and the stored ones that it binds. */
export function contentsOf({ nodes }: Graph, stored: Set<number>, id: number): { size: number; bound: number[] } {
  const found = new Set(nodes[id].args);
  for (const each of found) if (!stored.has(each)) for (const arg of nodes[each].args) found.add(arg);
  return { size: found.size, bound: [...found].filter((each) => stored.has(each)) };
}

/** Decides which nodes get a buffer. Every other node is computed inside the kernels that read it. */
export function chooseStored(graph: Graph, readers: number[][]): Set<number> {
  const { nodes } = graph;
  const stored = new Set<number>();
  const contents = (id: number) => contentsOf(graph, stored, id);
  const isStoredView = (id: number): boolean =>
    readers[id].includes(-1) || (isDearView(nodes[id]) && uses(id) === Infinity);
  /** How many times the elements of a node would be computed if it were fused. */
  const uses = (id: number): number => {
    const weigh = (reader: number) => {
      if (reader < 0) return Infinity;
      const node = nodes[reader];
      if (!isExpression(node) && node.op.kind !== 'reduce') return Infinity;
      if (pointwise.has(node.op.kind) && !isAligned(node, nodes[id])) return Infinity;
      return isView(node) && !isStoredView(reader) ? uses(reader) : 1;
    };
    return total(readers[id].map(weigh));
  };
  /** With a shared term counted each time, as a shader's compiler meets it. */
  const operations = (id: number): number =>
    stored.has(id) ? 0 : total(nodes[id].args.map(operations)) + (isView(nodes[id]) ? 0 : 1);
  /** Two shaders may round one expression differently, and the gradient of a maximum looks for it by equality. */
  const isCompared = (id: number): boolean =>
    readers[id].some((reader) => {
      const { op } = nodes[reader];
      return (
        (op.kind === 'binary' && op.f === 'equal') ||
        (isView(nodes[reader]) && !readers[reader].includes(-1) && isCompared(reader))
      );
    });
  const isWorthStoring = (id: number) => {
    if (isView(nodes[id])) return isStoredView(id);
    const times = uses(id);
    if (times <= 1) return false;
    const { bound } = contents(id);
    if (bound.length > 1 || operations(id) > MAX_REPEATED || isCompared(id)) return true;
    // A producer that has no other reader can write this node in place of its own result, at no cost.
    return bound.some((source) => times === Infinity || (isProducer(nodes[source]) && readers[source].length === 1));
  };
  const keepWithinLimits = (id: number) => {
    for (const arg of nodes[id].args.toSorted((a, b) => contents(b).size - contents(a).size)) {
      const { size, bound } = contents(id);
      if (size > MAX_FUSED || bound.length > MAX_READS || operations(arg) > MAX_FUSED) stored.add(arg);
    }
  };

  for (const [id, node] of nodes.entries()) {
    keepWithinLimits(id);
    if (!isExpression(node) || readers[id].includes(-1) || isWorthStoring(id)) stored.add(id);
  }
  // Storing a node for one reader's sake may have given an earlier reader one buffer too many.
  for (let before = 0; before < stored.size; ) {
    before = stored.size;
    for (const id of stored) if (contents(id).bound.length > MAX_READS) keepWithinLimits(id);
  }
  return stored;
}
