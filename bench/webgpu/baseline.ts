import type { StepRunner } from '../step-timing.js';
import type { Workload } from '../workloads.js';
import type { WorkloadName } from './workloads.js';

/** Another library on WebGPU. Its models have Covey's layers, in the same order. */
export interface WebGpuBaseline {
  readonly name: string;
  createRunner(row: WorkloadName, workload: Workload): StepRunner;
}

/** What the baselines' models must know of the `gpt` workload, beyond the shapes of its weights. */
export const GPT = { layers: 4, heads: 4, epsilon: 1e-5 };
