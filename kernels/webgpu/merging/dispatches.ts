import { total } from '../../../shared/math.js';
import { MAX_BUFFERS, MAX_WORKGROUP_BYTES } from '../limits.js';
import type { MergedKernel } from '../shader.js';
import { WORKGROUP_SIZE } from '../wgsl.js';
import { countBuffers, dependsOn, isLight, MAX_HOIST, type MergeContext, type PartUsage } from './part-usage.js';
import { MAX_GROUPS_WITH_PROLOGUE } from './prologues.js';

/** Every part gets as many workgroups as the largest. This many idle ones cost less than a dispatch. */
const IDLE_GROUPS = 2048;
/** A prologue's own reduction, in the largest workgroup. */
const PROLOGUE_SCRATCH_BYTES = 1024;

const listPrologues = (usages: readonly PartUsage[]) => [...new Set(usages.flatMap(({ prologue }) => prologue ?? []))];

function canShare(usages: readonly PartUsage[]): boolean {
  const prologues = listPrologues(usages);
  const bytes = [
    ...usages.map(({ workgroupBytes }) => workgroupBytes),
    ...prologues.map(({ part }) => 4 * part.capacity.elements + PROLOGUE_SCRATCH_BYTES),
  ];
  const groups = usages.map((usage) => usage.groups);
  const launched = groups.length * Math.max(...groups);
  return (
    usages.every(isLight) &&
    new Set(usages.flatMap(({ threads }) => threads ?? [])).size <= 1 &&
    countBuffers(usages) <= MAX_BUFFERS &&
    total(bytes) <= MAX_WORKGROUP_BYTES &&
    launched <= (prologues.length > 0 ? MAX_GROUPS_WITH_PROLOGUE : 2 * total(groups) + IDLE_GROUPS)
  );
}

/** Puts each part into the first dispatch that has room for it, among those after the parts that it depends on. */
export function groupIntoDispatches({ temporaries }: MergeContext, usages: readonly PartUsage[]): MergedKernel[] {
  const dispatches: PartUsage[][] = [];
  for (const usage of usages) {
    const lastDependency = dispatches.findLastIndex((members) => members.some((member) => dependsOn(usage, member)));
    const takesMemory = usage.writes.some((buffer) => temporaries.has(buffer));
    const earliest = Math.max(lastDependency + 1, takesMemory ? dispatches.length - MAX_HOIST : 0);
    const shared = dispatches.find((members, i) => i >= earliest && canShare([...members, usage]));
    if (shared) shared.push(usage);
    else dispatches.push([usage]);
  }
  return dispatches.map((members) => ({
    parts: members.map(({ part }) => part),
    prologues: listPrologues(members).map(({ part }) => part),
    threads: members.find(({ threads }) => threads)?.threads ?? WORKGROUP_SIZE,
  }));
}
