import { findConsumers, type Graph } from '../graph/ir.js';
import {
  chooseStoredNodes,
  getKernelContents,
  isAligned,
  isProducer,
  isUploaded,
  MAX_READS,
} from './materialization.js';

/** How a graph's nodes are shared out among kernels. */
export interface FusionPlan {
  /** The nodes that have a buffer. Every other node is computed inside the kernels that read it. */
  stored: Set<number>;
  /** Those that need a kernel, in the order in which they run. */
  order: number[];
  /** For a stored expression, the product, reduction or the like whose kernel computes it from each of its results. */
  producers: Map<number, number>;
  /** The nodes that are written straight into the variable that they update. */
  inPlace: Map<number, string>;
}

/** A scatter binds its values and two lists, whatever its indices were computed from. */
const SCATTER_READS = 3;

export function planFusion(graph: Graph): FusionPlan {
  const { nodes } = graph;
  const consumers = findConsumers(graph);
  const stored = chooseStoredNodes(graph, consumers);
  /** The stored nodes whose kernels read a node, each with whether it does so only at its own index. */
  const findConsumerKernels = (id: number, aligned = true, found = new Map<number, boolean>()) => {
    for (const consumer of consumers[id]) {
      const stillAligned = aligned && consumer >= 0 && isAligned(nodes[consumer], nodes[id]);
      if (consumer < 0 || stored.has(consumer)) found.set(consumer, stillAligned && found.get(consumer) !== false);
      else findConsumerKernels(consumer, stillAligned, found);
    }
    return found;
  };
  const boundBuffers = (id: number) => getKernelContents(graph, stored, id).bound;

  const producers = new Map<number, number>();
  // Of two candidates the later is taken, since the kernel could not run before it anyway.
  for (const id of [...stored].sort((a, b) => b - a)) {
    if (!isProducer(nodes[id])) continue;
    const [[host, aligned] = [], ...others] = findConsumerKernels(id);
    if (host === undefined || !aligned || others.length > 0 || producers.has(host)) continue;
    const reads = nodes[id].op.kind === 'scatterAdd' ? SCATTER_READS : boundBuffers(id).length;
    if (boundBuffers(host).length - 1 + reads <= MAX_READS) producers.set(host, id);
  }
  for (const id of producers.values()) stored.delete(id);

  // An update is traced last. Left there, it would keep the operands of its gradient alive through the whole backward pass.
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

  const runPositions = new Map(order.map((id, runPosition) => [id, runPosition]));
  const variables = new Map(nodes.flatMap(({ op }, id) => (op.kind === 'variable' ? [[op.name, id] as const] : [])));
  const inPlace = new Map<number, string>();
  for (const [name, id] of Object.entries(graph.updates)) {
    const variableNode = variables.get(name);
    const runPosition = runPositions.get(id);
    if (runPosition === undefined || graph.splices.some(({ variable }) => variable === variableNode)) continue;
    const readsBeforeWrite = ([consumer, aligned]: [number, boolean]) =>
      consumer === id ? aligned : (runPositions.get(consumer) ?? Infinity) < runPosition;
    if (variableNode === undefined || [...findConsumerKernels(variableNode)].every(readsBeforeWrite))
      inPlace.set(id, name);
  }
  return { stored, order, producers, inPlace };
}
