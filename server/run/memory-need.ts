import type { AnyRows } from '../../datasets/rows.js';
import type { MemoryNeed } from '../../domains/adapter.js';
import { getJobAdapter } from '../../domains/index.js';
import { getGroupModel, type MethodInstance } from '../../jobs/instance.js';

/** A simulated client's training rows. */
export interface ClientRows {
  readonly group?: string;
  readonly rows: AnyRows;
}

/** The largest need of any process that this server answers for: its own evaluation, and a simulation's workers. */
export async function estimateRunMemory(
  instance: MethodInstance,
  test: AnyRows | undefined,
  simulatedClients: readonly ClientRows[] = [],
): Promise<MemoryNeed | undefined> {
  const { estimateMemory } = getJobAdapter(instance.job);
  if (!estimateMemory) return undefined;
  const needs = await Promise.all([
    ...simulatedClients.map(({ group, rows }) => estimateMemory(getGroupModel(instance, group), rows, true)),
    ...(test && instance.method.model ? [estimateMemory(instance.model, test, false)] : []),
  ]);
  return needs.sort((a, b) => b.bytes - a.bytes)[0];
}
