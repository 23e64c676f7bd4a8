// The order in which ONNX Runtime runs a graph's nodes, which decides how much memory is in use at once.
import { type GraphDescription, listSubgraphs, type NodeDefinition } from './onnx-encode.js';

/** The values that a node reads, with those that the body of a loop reads. */
export const listReads = (node: NodeDefinition): string[] => [
  ...node.inputs,
  ...listSubgraphs(node).flatMap(({ nodes }) => nodes.flatMap(listReads)),
];

/**
 * Makes ONNX Runtime run the nodes in the order in which they are listed, except that it computes an output as soon as it can.
 *
 * The runtime searches depth first from the nodes that nothing reads, and takes the last of them first (`GraphViewer` in its
 * source). Left alone, it would expand every layer's weights before it ran the first layer. So each node that is not read
 * by the next gets a reader of its own, a `Shape` that costs nothing, and those are listed in reverse.
 */
export function forceOrder(graph: GraphDescription): GraphDescription {
  const nodes = hoistOutputs(graph);
  const anchors = nodes.flatMap(({ outputs }, i): NodeDefinition[] => {
    const isReadByNext = i + 1 < nodes.length && nodes[i + 1].inputs.includes(outputs[0]);
    return isReadByNext ? [] : [{ type: 'Shape', inputs: [outputs[0]], outputs: [`anchor${i}`], attributes: {} }];
  });
  return { ...graph, nodes: [...nodes, ...anchors.reverse()] };
}

/** Weight updates are traced last. Left there, each would keep its gradient's operands through the whole backward pass. */
function hoistOutputs({ nodes, outputs }: GraphDescription): NodeDefinition[] {
  const outputNames = new Set(outputs.map(({ name }) => name));
  const positions = new Map<string, number>();
  const placed = nodes.map((node, index) => {
    const earliest = Math.max(0, ...listReads(node).map((name) => positions.get(name) ?? 0));
    const position = outputNames.has(node.outputs[0]) ? earliest : index;
    for (const name of node.outputs) positions.set(name, position);
    return { node, position };
  });
  return placed.sort((a, b) => a.position - b.position).map(({ node }) => node);
}
