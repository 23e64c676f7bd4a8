import { total } from '../../../shared/math.js';
import type { Dim, Sizes } from '../../graph/shape.js';
import { getWrittenSlots, inspectPart, type KernelPart, type Prologue, type ShaderScope } from '../shader.js';
import { estimateLength } from '../size-class.js';
import { WORKGROUP_SIZE } from '../wgsl.js';

export interface MergeContext extends ShaderScope {
  /** The number of elements in each slot that is neither uploaded nor a variable. */
  readonly temporaries: ReadonlyMap<number, Dim>;
  readonly sizeClass: Sizes;
}

/** A part, and what it uses of the device. A buffer is named by its slot, and a variable's by that of its old value. */
export interface PartUsage {
  readonly part: KernelPart;
  readonly reads: readonly number[];
  readonly writes: readonly number[];
  /** Not set if its threads work alone, so that any size of workgroup serves. */
  readonly threads?: number;
  /** For the plan's class of sizes. */
  readonly groups: number;
  readonly workgroupBytes: number;
  /** If it has one, `reads` has what that reads in place of what that writes. */
  readonly prologue?: PartUsage & { readonly part: Prologue };
}

/** More workgroup memory than this marks a tiled kernel, whose registers would slow anything that shared its shader. */
const MAX_LIGHT_BYTES = 4096;

/** How many parts or dispatches earlier a temporary may be written. It takes memory from then on. */
export const MAX_HOIST = 8;

/** Whether a part may share a dispatch. The tiled kernels of a software adapter are those with a single vector of threads. */
export const isLight = ({ workgroupBytes, threads }: PartUsage) =>
  workgroupBytes <= MAX_LIGHT_BYTES && (threads ?? WORKGROUP_SIZE) >= WORKGROUP_SIZE / 2;

export const intersects = (a: readonly number[], b: readonly number[]) => a.some((buffer) => b.includes(buffer));

type BufferUsage = Pick<PartUsage, 'reads' | 'writes'>;

export const dependsOn = (later: BufferUsage, earlier: BufferUsage) =>
  intersects(later.reads, earlier.writes) ||
  intersects(later.writes, earlier.reads) ||
  intersects(later.writes, earlier.writes);

export const countBuffers = (usages: readonly BufferUsage[]) =>
  new Set(usages.flatMap(({ reads, writes }) => [...reads, ...writes])).size;

/** An upper bound. It is infinite for a type other than an array of scalars or vectors. */
function countWorkgroupBytes(declarations: string): number {
  const types = [...declarations.matchAll(/var<workgroup> \w+: ([^;]+);/g)].map(([, type]) => type);
  return total(
    types.map((type) => {
      const [, element, length] = /^array<([fiu]32|vec\d[fiu]), (\d+)>$/.exec(type) ?? [];
      return element ? Number(length) * (element.startsWith('vec') ? 16 : 4) : Infinity;
    }),
  );
}

export function describeUsage(context: MergeContext, part: KernelPart): PartUsage {
  const { body, reads } = inspectPart(context, part);
  const toBuffer = (slot: number) => context.aliases.get(slot) ?? slot;
  const workgroupBytes = countWorkgroupBytes(body.declarations ?? '');
  const threads = body.threads ?? WORKGROUP_SIZE;
  const worksAlone = workgroupBytes === 0 && !body.directives?.length && threads === WORKGROUP_SIZE;
  return {
    part,
    reads: reads.map(toBuffer),
    writes: getWrittenSlots(context, part).map(toBuffer),
    threads: worksAlone ? undefined : threads,
    groups: body.groups((dim) => estimateLength(dim, context.sizeClass)),
    workgroupBytes,
  };
}
