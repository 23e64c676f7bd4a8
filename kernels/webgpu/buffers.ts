import type { Dim } from '../graph/shape.js';
import type { Plan } from './plan.js';

/** Gives each temporary a buffer, reusing those whose last reader has run. Returns the buffers' lengths too. */
export function assignBuffers(
  plan: Plan,
  lengthOf: (dim: Dim) => number,
): { bufferOf: Map<number, number>; lengths: number[] } {
  const lastRead = new Map(plan.kernels.flatMap(({ reads }, turn) => reads.map((slot) => [slot, turn] as const)));
  for (const slot of plan.results.values()) lastRead.delete(slot);
  const bufferOf = new Map<number, number>();
  const lengths: number[] = [];
  const free = new Set<number>();
  for (const [turn, { writes, reads }] of plan.kernels.entries()) {
    const count = plan.temporaries.get(writes);
    if (count === undefined) continue;
    const length = lengthOf(count);
    const [tightest] = [...free].filter((buffer) => lengths[buffer] >= length).sort((a, b) => lengths[a] - lengths[b]);
    free.delete(tightest);
    bufferOf.set(writes, tightest ?? lengths.push(length) - 1);
    for (const slot of reads) {
      const buffer = bufferOf.get(slot);
      if (buffer !== undefined && lastRead.get(slot) === turn) free.add(buffer);
    }
  }
  return { bufferOf, lengths };
}
