import { type Workload, workloads } from '../workloads.js';
import { matmulWorkload } from './matmul.js';

export type WorkloadName = keyof typeof workloads | 'matmul';

export const WORKLOADS: Record<WorkloadName, () => Workload> = { ...workloads, matmul: () => matmulWorkload(1024) };

/** A block ends by reading the weights, so it must be long enough for that to count for little. */
export const STEPS_PER_BLOCK = {
  software: { mlp: 30, lenet: 6, gpt: 2, matmul: 2 },
  hardware: { mlp: 300, lenet: 200, gpt: 30, matmul: 200 },
};
