import { type Graph, readersOf } from '../graph/ir.js';
import { chooseStored, contentsOf, isAligned, isProducer, isUploaded, MAX_READS } from './storing.js';

/** How a graph's nodes are shared out among kernels. */
export interface Fusion {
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

export function fuse(graph: Graph): Fusion {
  const { nodes } = graph;
  const readers = readersOf(graph);
  const stored = chooseStored(graph, readers);
  /** The stored nodes whose kernels read a node, each with whether it does so only at its own index. */
  const destinations = (id: number, aligned = true, found = new Map<number, boolean>()) => {
    for (const reader of readers[id]) {
      const still = aligned && reader >= 0 && isAligned(nodes[reader], nodes[id]);
      if (reader < 0 || stored.has(reader)) found.set(reader, still && found.get(reader) !== false);
      else destinations(reader, still, found);
    }
    return found;
  };
  const boundBy = (id: number) => contentsOf(graph, stored, id).bound;

  const producers = new Map<number, number>();
  // Of two candidates the later is taken, since the kernel could not run before it anyway.
  for (const id of [...stored].sort((a, b) => b - a)) {
    if (!isProducer(nodes[id])) continue;
    const [[host, aligned] = [], ...others] = destinations(id);
    if (host === undefined || !aligned || others.length > 0 || producers.has(host)) continue;
    const reads = nodes[id].op.kind === 'scatterAdd' ? SCATTER_READS : boundBy(id).length;
    if (boundBy(host).length - 1 + reads <= MAX_READS) producers.set(host, id);
  }
  for (const id of producers.values()) stored.delete(id);

  // An update is traced last. Left there, it would keep the operands of its gradient alive through the whole backward pass.
  const computed = [...stored].filter((id) => !isUploaded(nodes[id])).sort((a, b) => a - b);
  const due = new Map<number, number>();
  for (const id of computed) {
    const producer = producers.get(id);
    due.set(id, producer === undefined ? id : Math.max(producer, ...boundBy(id).map((each) => due.get(each) ?? 0)));
  }
  const order = computed.toSorted((a, b) => (due.get(a) ?? 0) - (due.get(b) ?? 0));

  const turns = new Map(order.map((id, turn) => [id, turn]));
  const variables = new Map(nodes.flatMap(({ op }, id) => (op.kind === 'variable' ? [[op.name, id] as const] : [])));
  const inPlace = new Map<number, string>();
  for (const [name, id] of Object.entries(graph.updates)) {
    const old = variables.get(name);
    const turn = turns.get(id);
    if (turn === undefined || graph.splices.some(({ variable }) => variable === old)) continue;
    const isInTime = ([reader, aligned]: [number, boolean]) =>
      reader === id ? aligned : (turns.get(reader) ?? Infinity) < turn;
    if (old === undefined || [...destinations(old)].every(isInTime)) inPlace.set(id, name);
  }
  return { stored, order, producers, inPlace };
}
