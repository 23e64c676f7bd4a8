import { findConsumers, type Graph, type GraphNode } from '../graph/ir.js';
import {
  chooseStoredNodes,
  getKernelContents,
  isAligned,
  isAttentionGradient,
  isProducer,
  isUploaded,
  maxReads,
} from './materialization.js';

/** Which nodes each kernel computes, and the order of the kernels. */
export interface FusionPlan {
  /** The nodes that have a buffer. Every other node is computed inside the kernels that read it. */
  stored: Set<number>;
  /** The stored nodes that need a kernel, in the order in which they run. */
  order: number[];
  /**
   * Epilogue fusion: maps a stored element-wise node to the matmul, reduction or other producer whose kernel computes
   * it.
   */
  producers: Map<number, number>;
  /** The nodes that are written straight into the variable that they update. */
  inPlace: Map<number, string>;
}

/** A scatter binds its values and two lists, whatever its indices were computed from. */
const SCATTER_READS = 3;

/** `fitsPrologue` says whether a node is small enough for each workgroup of a product to compute it for itself. */
export function planFusion(graph: Graph, fitsPrologue: (node: GraphNode) => boolean): FusionPlan {
  const { nodes } = graph;
  const consumers = findConsumers(graph);
  const stored = chooseStoredNodes(graph, consumers);
  /** The stored nodes whose kernels read a node, each with whether it reads only the element at its own index. */
  const findConsumerKernels = (id: number, aligned = true, found = new Map<number, boolean>()) => {
    for (const consumer of consumers[id]) {
      const stillAligned = aligned && consumer >= 0 && isAligned(nodes[consumer], nodes[id]);
      if (consumer < 0 || stored.has(consumer)) found.set(consumer, stillAligned && found.get(consumer) !== false);
      else findConsumerKernels(consumer, stillAligned, found);
    }
    return found;
  };
  const boundBuffers = (id: number) => getKernelContents(graph, stored, id).bound;

  /** As an epilogue, a node such as silu(gate) * up would make one product wait for the other. As a prologue it does not. */
  const isBetterAsPrologue = (id: number) =>
    fitsPrologue(nodes[id]) &&
    boundBuffers(id).filter((source) => isProducer(nodes[source])).length > 1 &&
    [...findConsumerKernels(id).keys()].every((consumer) => nodes[consumer]?.op.kind === 'matmul');

  const producers = new Map<number, number>();
  // If two producers could take the same epilogue the later one does, since the epilogue cannot run before it anyway.
  for (const id of [...stored].sort((a, b) => b - a)) {
    if (!isProducer(nodes[id]) || isAttentionGradient(nodes[id])) continue;
    const [[epilogue, aligned] = [], ...others] = findConsumerKernels(id);
    if (epilogue === undefined || !aligned || others.length > 0 || producers.has(epilogue)) continue;
    if (isBetterAsPrologue(epilogue)) continue;
    const reads = nodes[id].op.kind === 'scatterAdd' ? SCATTER_READS : boundBuffers(id).length;
    if (boundBuffers(epilogue).length - 1 + reads <= maxReads(nodes[id])) producers.set(epilogue, id);
  }
  for (const id of producers.values()) stored.delete(id);

  // Weight updates are traced last. Left there, one would keep its gradient's operands alive through the whole backward
  // pass, so a fused kernel runs as soon as its inputs are ready.
  const computed = [...stored].filter((id) => !isUploaded(nodes[id])).sort((a, b) => a - b);
  const earliestPosition = new Map<number, number>();
  for (const id of computed) {
    const producer = producers.get(id);
    earliestPosition.set(
      id,
      producer === undefined
        ? id
        : Math.max(producer, ...boundBuffers(id).map((each) => earliestPosition.get(each) ?? 0)),
    );
  }
  const order = computed.toSorted((a, b) => (earliestPosition.get(a) ?? 0) - (earliestPosition.get(b) ?? 0));

  return { stored, order, producers, inPlace: findInPlaceUpdates(graph, order, findConsumerKernels) };
}

/** An update may overwrite its variable if every other kernel that reads the old value runs earlier. */
function findInPlaceUpdates(
  graph: Graph,
  order: readonly number[],
  findConsumerKernels: (id: number) => Map<number, boolean>,
): Map<number, string> {
  const runPositions = new Map(order.map((id, runPosition) => [id, runPosition]));
  const variables = new Map(
    graph.nodes.flatMap(({ op }, id) => (op.kind === 'variable' ? [[op.name, id] as const] : [])),
  );
  const inPlace = new Map<number, string>();
  for (const [name, id] of Object.entries(graph.updates)) {
    const variableNode = variables.get(name);
    const runPosition = runPositions.get(id);
    if (runPosition === undefined || graph.splices.some(({ variable }) => variable === variableNode)) continue;
    // It may be computed earlier than its place in the order, with the other gradients of its attention.
    if (isAttentionGradient(graph.nodes[id])) continue;
    const readsBeforeWrite = ([consumer, aligned]: [number, boolean]) =>
      consumer === id ? aligned : (runPositions.get(consumer) ?? Infinity) < runPosition;
    if (variableNode === undefined || [...findConsumerKernels(variableNode)].every(readsBeforeWrite))
      inPlace.set(id, name);
  }
  return inPlace;
}
