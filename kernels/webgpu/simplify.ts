import { mapValues } from '../../shared/objects.js';
import { type Graph, type GraphNode, getResultNodes, isLeaf } from '../graph/ir.js';

/** The node whose bytes a node has: itself, unless it is only reshaped. */
const skipReshapes = (nodes: readonly GraphNode[], id: number): number =>
  nodes[id].op.kind === 'reshape' ? skipReshapes(nodes, nodes[id].args[0]) : id;

/** Turns a transposition that undoes another into a reshape, as happens on both sides of a fused attention. */
function cancelTransposes(nodes: readonly GraphNode[]): GraphNode[] {
  return nodes.map((node) => {
    const { op } = node;
    if (op.kind !== 'transpose') return node;
    const { op: inner, args } = nodes[node.args[0]];
    const isUndone = inner.kind === 'transpose' && op.order.every((axis, i) => inner.order[axis] === i);
    return isUndone ? { ...node, op: { kind: 'reshape' }, args } : node;
  });
}

/**
 * Removes views that would cost a copy or index arithmetic. Nodes keep their numbers and shapes, so one that is no longer
 * needed becomes a constant. `sourceOf` gives the node that now holds a result.
 */
export function simplify(graph: Graph): { simplified: Graph; sourceOf(id: number): number } {
  const nodes = cancelTransposes(graph.nodes);
  const sourceOf = (id: number) => skipReshapes(nodes, id);
  const results = {
    outputs: mapValues(graph.outputs, sourceOf),
    updates: mapValues(graph.updates, sourceOf),
    splices: graph.splices.map((splice) => ({ ...splice, values: sourceOf(splice.values) })),
  };
  const live = new Set(getResultNodes({ ...graph, ...results }));
  for (const id of live) for (const arg of nodes[id].args) live.add(arg);
  const liveNodes = nodes.map(
    (node, id): GraphNode =>
      live.has(id) || isLeaf(node.op) ? node : { ...node, op: { kind: 'constant', value: 0 }, args: [] },
  );
  return { simplified: { ...graph, ...results, nodes: liveNodes }, sourceOf };
}
