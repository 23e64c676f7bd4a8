import type { Dim } from '../graph/shape.js';
import type { KernelPlan } from './kernel-plan.js';

/**
 * Assigns a buffer to each temporary slot. Of the buffers whose last reader has run, it takes the smallest that fits, or
 * else enlarges the largest.
 */
export function assignBuffers(
  plan: KernelPlan,
  resolveLength: (dim: Dim) => number,
): { bufferOf: Map<number, number>; lengths: number[] } {
  const lastUse = new Map(
    plan.kernels.flatMap(({ writes, reads }, kernelIndex) =>
      [...writes, ...reads].map((slot) => [slot, kernelIndex] as const),
    ),
  );
  for (const slot of plan.results.values()) lastUse.delete(slot);
  const bufferOf = new Map<number, number>();
  const lengths: number[] = [];
  const free = new Set<number>();
  const takeBuffer = (length: number) => {
    const bySize = [...free].sort((a, b) => lengths[a] - lengths[b]);
    const buffer = bySize.find((each) => lengths[each] >= length) ?? bySize.at(-1) ?? lengths.length;
    lengths[buffer] = Math.max(lengths[buffer] ?? 0, length);
    free.delete(buffer);
    return buffer;
  };
  for (const [kernelIndex, { writes, reads }] of plan.kernels.entries()) {
    for (const slot of writes) {
      const count = plan.temporaries.get(slot);
      if (count !== undefined && !bufferOf.has(slot)) bufferOf.set(slot, takeBuffer(resolveLength(count)));
    }
    for (const slot of [...writes, ...reads]) {
      const buffer = bufferOf.get(slot);
      if (buffer !== undefined && lastUse.get(slot) === kernelIndex) free.add(buffer);
    }
  }
  return { bufferOf, lengths };
}
