import type { GraphNode } from '../../graph/ir.js';
import { multiplyDims, resolveDim, type Sizes } from '../../graph/shape.js';
import { isExpression } from '../elementwise.js';
import { MAX_BUFFERS } from '../limits.js';
import { isMaskBias } from '../materialization.js';
import type { KernelTuning } from '../tuning.js';
import { countBuffers, intersects, isLight, type MergeContext, type PartUsage } from './part-usage.js';

/** Half of the workgroup memory that WebGPU guarantees. */
const MAX_ELEMENTS = 2048;
/** With more workgroups than this, repeating the prologue in each costs more than a dispatch. */
export const MAX_GROUPS_WITH_PROLOGUE = 2048;

/** An upper bound. It is NaN if the class leaves a size out. */
const countElements = ({ shape }: GraphNode, sizeClass: Sizes) => resolveDim(multiplyDims(shape), sizeClass);

export const fitsPrologue = (node: GraphNode, tuning: KernelTuning, sizeClass: Sizes): boolean =>
  tuning.usesSharedMemory && countElements(node, sizeClass) <= MAX_ELEMENTS;

/**
 * Turns a small norm or element-wise part that only matrix products read into their prologue. When one token is decoded,
 * that costs less than a dispatch. `results` are the slots that must reach a buffer.
 */
export function inlinePrologues(
  context: MergeContext,
  usages: readonly PartUsage[],
  results: ReadonlySet<number>,
  tuning: KernelTuning,
): PartUsage[] {
  const { nodes, temporaries, sizeClass } = context;
  const isCandidate = ({ part, writes, threads, groups }: PartUsage) => {
    const [slot] = writes;
    const { op } = nodes[part.node];
    const isOneNorm = op.kind === 'fused' && op.name === 'normalize' && (threads === undefined || groups === 1);
    return (
      (isOneNorm || isExpression(nodes[part.node])) &&
      temporaries.has(slot) &&
      !results.has(slot) &&
      !isMaskBias(nodes, slot) &&
      fitsPrologue(nodes[slot], tuning, sizeClass)
    );
  };

  const remaining: (PartUsage | undefined)[] = [...usages];
  for (const [position, candidate] of usages.entries()) {
    if (!isCandidate(candidate)) continue;
    const [slot] = candidate.writes;
    const capacity = { elements: countElements(nodes[slot], sizeClass), groups: candidate.groups };
    const prologue = { ...candidate, part: { ...candidate.part, capacity } };
    const withPrologue = (usage: PartUsage): PartUsage => ({
      ...usage,
      prologue,
      reads: [...usage.reads.filter((buffer) => buffer !== slot), ...candidate.reads],
    });
    const canHost = (usage: PartUsage) =>
      nodes[usage.part.node].op.kind === 'matmul' &&
      !usage.prologue &&
      isLight(usage) &&
      usage.groups <= MAX_GROUPS_WITH_PROLOGUE &&
      countBuffers([withPrologue(usage)]) <= MAX_BUFFERS;

    const readers = remaining.flatMap((usage, at) => (usage?.reads.includes(slot) ? [{ usage, at }] : []));
    const untilLastReader = usages.slice(position, (readers.at(-1)?.at ?? position) + 1);
    const isOverwritten = untilLastReader.some(({ writes }) => intersects(writes, candidate.reads));
    if (isOverwritten || !readers.every(({ usage }) => canHost(usage))) continue;
    for (const { usage, at } of readers) remaining[at] = withPrologue(usage);
    remaining[position] = undefined;
  }
  return remaining.filter((usage) => usage !== undefined);
}
