import { total } from '../../shared/math.js';
import { type Graph, type GraphNode, isLeaf } from '../graph/ir.js';
import { multiplyDims, sameDim } from '../graph/shape.js';
import { isExpression, isView } from './elementwise.js';
import { MAX_BUFFERS } from './limits.js';

/** Bounds the size of a fused shader, and with it the time to compile it. */
const MAX_FUSED = 48;
/** Up to this many operations on one buffer are cheaper to repeat for each reader than to store. */
const MAX_REPEATED = 12;

/** Whether the node's values come from the host, and not from a kernel. */
export const isUploaded = ({ op }: GraphNode) => isLeaf(op) || op.kind === 'literal';

/** Whether the node needs a specialised kernel, as a matmul or a reduction does. */
export const isProducer = (node: GraphNode) => !isExpression(node) && !isUploaded(node);

/** The gradients of attention are computed together, two results to a kernel. */
export const isAttentionGradient = ({ op }: GraphNode) => op.kind === 'fused' && op.name === 'attentionGradient';

export const maxReads = (node: GraphNode) => MAX_BUFFERS - (isAttentionGradient(node) ? 2 : 1);

/** From this size on, adding a constant costs a score more precision than the tests allow. */
const MIN_MASK_FACTOR = 1e4;

/**
 * Whether the node may be a bias such as `(1 - mask) * -1e30`, as imported models have. It must not share a shader with the
 * sum that it goes into: a compiler may multiply it out, and `score - 1e30 + mask * 1e30` loses the score.
 */
export function isMaskBias(nodes: readonly GraphNode[], id: number): boolean {
  const { op, args } = nodes[id];
  const isHuge = ({ op: factor }: GraphNode) => factor.kind === 'constant' && Math.abs(factor.value) >= MIN_MASK_FACTOR;
  return op.kind === 'binary' && op.f === 'mul' && args.some((arg) => isHuge(nodes[arg]));
}

/** How often a specialised kernel reads each element of an argument, roughly. */
function countReads({ op }: GraphNode): number {
  if (op.kind === 'reduce') return 1;
  if (op.kind !== 'fused') return Infinity;
  return op.name === 'attention' || op.name === 'attentionGradient' || op.name === 'cachedAttention' ? 2 : 1;
}

const pointwise = new Set(['unary', 'binary', 'where', 'cast', 'stopGradient', 'reshape', 'broadcast']);

/** Whether each element of `consumer` needs only the element of `arg` that has the same index. */
export const isAligned = (consumer: GraphNode, arg: GraphNode) =>
  pointwise.has(consumer.op.kind) && sameDim(multiplyDims(consumer.shape), multiplyDims(arg.shape));

/** Such a view divides by a size that is known only at run time, which is too slow for a product's inner loop. */
const isExpensiveView = ({ op, shape }: GraphNode) =>
  op.kind === 'transpose' && shape.slice(1).some((dim) => typeof dim !== 'number');

/** What a node's kernel would contain: the number of nodes that it involves, and the stored ones that it binds. */
export function getKernelContents(
  { nodes }: Graph,
  stored: Set<number>,
  id: number,
): { size: number; bound: number[] } {
  const found = new Set(nodes[id].args);
  for (const nodeId of found) if (!stored.has(nodeId)) for (const arg of nodes[nodeId].args) found.add(arg);
  return { size: found.size, bound: [...found].filter((nodeId) => stored.has(nodeId)) };
}

/** Decides which nodes get a buffer. Every other node is computed inside the kernels that read it. */
export function chooseStoredNodes(graph: Graph, consumers: number[][]): Set<number> {
  const { nodes } = graph;
  const stored = new Set<number>();
  const contents = (id: number) => getKernelContents(graph, stored, id);
  const isStoredView = (id: number): boolean =>
    consumers[id].includes(-1) || (isExpensiveView(nodes[id]) && countEvaluations(id) === Infinity);
  /** How many times the elements of a node would be computed if it were fused. */
  const countEvaluations = (id: number): number => {
    const evaluationsByConsumer = (consumer: number) => {
      if (consumer < 0) return Infinity;
      const node = nodes[consumer];
      if (!isExpression(node)) return countReads(node);
      if (pointwise.has(node.op.kind) && !isAligned(node, nodes[id])) return Infinity;
      return isView(node) && !isStoredView(consumer) ? countEvaluations(consumer) : 1;
    };
    return total(consumers[id].map(evaluationsByConsumer));
  };
  /**
   * The operations in a node's fused expression. A shared term counts each time, as it does for the shader compiler.
   */
  const countOperations = (id: number): number =>
    stored.has(id) ? 0 : total(nodes[id].args.map(countOperations)) + (isView(nodes[id]) ? 0 : 1);
  /**
   * Whether the node is tested for equality, as the gradient of a maximum does. It must then be stored, since two
   * shaders may round one expression differently.
   */
  const isCompared = (id: number): boolean =>
    consumers[id].some((consumer) => {
      const { op } = nodes[consumer];
      return (
        (op.kind === 'binary' && op.f === 'equal') ||
        (isView(nodes[consumer]) && !consumers[consumer].includes(-1) && isCompared(consumer))
      );
    });
  const isWorthStoring = (id: number) => {
    if (isView(nodes[id])) return isStoredView(id);
    if (isMaskBias(nodes, id)) return true;
    const evaluations = countEvaluations(id);
    if (evaluations <= 1) return false;
    const { bound } = contents(id);
    if (bound.length > 1 || countOperations(id) > MAX_REPEATED || isCompared(id)) return true;
    // A producer that has no other reader can write this node in place of its own result, at no cost.
    return bound.some(
      (source) => evaluations === Infinity || (isProducer(nodes[source]) && consumers[source].length === 1),
    );
  };
  const keepWithinLimits = (id: number) => {
    for (const arg of nodes[id].args.toSorted((a, b) => contents(b).size - contents(a).size)) {
      const { size, bound } = contents(id);
      if (size > MAX_FUSED || bound.length > maxReads(nodes[id]) || countOperations(arg) > MAX_FUSED) stored.add(arg);
    }
  };

  for (const [id, node] of nodes.entries()) {
    keepWithinLimits(id);
    if (!isExpression(node) || consumers[id].includes(-1) || isWorthStoring(id)) stored.add(id);
  }
  // Storing a node for one reader's sake may have given an earlier reader one buffer too many.
  for (let before = 0; before < stored.size; ) {
    before = stored.size;
    for (const id of stored) if (contents(id).bound.length > maxReads(nodes[id])) keepWithinLimits(id);
  }
  return stored;
}
