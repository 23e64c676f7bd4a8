import { multiplyDims, sameDim } from '../../graph/shape.js';
import { isExpression } from '../elementwise.js';
import { MAX_BUFFERS } from '../limits.js';
import { isAligned, isMaskBias } from '../materialization.js';
import { countBuffers, dependsOn, intersects, MAX_HOIST, type MergeContext, type PartUsage } from './part-usage.js';

/** Bounds the size of a shader, and with it the time to compile it. */
const MAX_EPILOGUE_NODES = 3;

/** The buffers of which an element-wise node reads other elements than the one at its own index. */
function findUnalignedReads({ nodes, buffers, aliases }: MergeContext, root: number): number[] {
  const visit = (id: number, aligned: boolean): number[] =>
    nodes[id].args.flatMap((arg) => {
      const stillAligned = aligned && isAligned(nodes[id], nodes[arg]);
      if (!buffers.has(arg)) return visit(arg, stillAligned);
      return stillAligned ? [] : [aliases.get(arg) ?? arg];
    });
  return visit(root, true);
}

/**
 * Appends element-wise parts to the epilogue of an earlier part of the same size that writes or reads their operands. So one
 * pass over memory gives a layer's result and its activation, or all of Adam's updates to a tensor.
 */
export function extendEpilogues(context: MergeContext, usages: readonly PartUsage[]): PartUsage[] {
  const { nodes } = context;
  const isElementwise = ({ part }: PartUsage) => part.results[0] === part.node && isExpression(nodes[part.node]);
  const countOf = (id: number) => multiplyDims(nodes[id].shape);
  const canHost = (host: PartUsage, usage: PartUsage) => {
    const { node, results, epilogue } = host.part;
    return (
      results.length === 1 &&
      results[0] === node &&
      sameDim(countOf(node), countOf(usage.part.node)) &&
      intersects(usage.reads, isElementwise(host) ? [...host.writes, ...host.reads] : host.writes) &&
      !intersects(usage.writes, host.reads) &&
      !intersects(findUnalignedReads(context, usage.part.node), host.writes) &&
      ![node, ...epilogue].some((id) => isMaskBias(nodes, id)) &&
      epilogue.length < MAX_EPILOGUE_NODES &&
      countBuffers([host, usage]) <= MAX_BUFFERS
    );
  };

  const merged: PartUsage[] = [];
  for (const usage of usages) {
    const earliest = Math.max(
      merged.length - MAX_HOIST,
      merged.findLastIndex((earlier) => dependsOn(usage, earlier)),
    );
    const at = isElementwise(usage) ? merged.findLastIndex((host, i) => i >= earliest && canHost(host, usage)) : -1;
    if (at < 0) {
      merged.push(usage);
      continue;
    }
    const host = merged[at];
    merged[at] = {
      ...host,
      part: { ...host.part, epilogue: [...host.part.epilogue, usage.part.node] },
      reads: [...host.reads, ...usage.reads],
      writes: [...host.writes, ...usage.writes],
    };
  }
  return merged;
}
