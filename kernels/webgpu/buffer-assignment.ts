import type { Dim } from '../graph/shape.js';
import type { KernelPlan } from './kernel-plan.js';

/** Assigns a buffer to each temporary slot, reusing the smallest that fits among those whose last reader has run. */
export function assignBuffers(
  plan: KernelPlan,
  resolveLength: (dim: Dim) => number,
): { bufferOf: Map<number, number>; lengths: number[] } {
  const lastRead = new Map(
    plan.kernels.flatMap(({ reads }, kernelIndex) => reads.map((slot) => [slot, kernelIndex] as const)),
  );
  for (const slot of plan.results.values()) lastRead.delete(slot);
  const bufferOf = new Map<number, number>();
  const lengths: number[] = [];
  const free = new Set<number>();
  for (const [kernelIndex, { writes, reads }] of plan.kernels.entries()) {
    const count = plan.temporaries.get(writes);
    if (count === undefined) continue;
    const length = resolveLength(count);
    const [bestFit] = [...free].filter((buffer) => lengths[buffer] >= length).sort((a, b) => lengths[a] - lengths[b]);
    if (bestFit === undefined) {
      bufferOf.set(writes, lengths.length);
      lengths.push(length);
    } else {
      bufferOf.set(writes, bestFit);
      free.delete(bestFit);
    }
    for (const slot of reads) {
      const buffer = bufferOf.get(slot);
      if (buffer !== undefined && lastRead.get(slot) === kernelIndex) free.add(buffer);
    }
  }
  return { bufferOf, lengths };
}
