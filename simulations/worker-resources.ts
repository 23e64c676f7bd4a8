import { availableParallelism } from 'node:os';
import { hasLongSteps } from '../domains/step-length.js';
import type { Domain } from '../federation/contract.js';
import { type Job, resolveCohortRules } from '../federation/job.js';
import type { BackendChoice, BackendName } from '../kernels/backend.js';
import type { EngineSettings } from '../kernels/engine-settings.js';
import { getMachineDefaults } from '../kernels/node/open-engine.js';
import type { RunInputs } from '../server/run/inputs.js';
import { total } from '../shared/math.js';
import { countElements } from '../shared/tensor/tensor.js';

/** A worker gets this much more than the least that it needs, since at that least it is slow. */
const MEMORY_MARGIN = 1.5;

/** One for each core on the CPU, or as many as fit in memory. A GPU has one. */
export function countDefaultWorkers({ resolved, memoryNeed }: RunInputs, backend: BackendChoice): number {
  if (backend === 'webgpu') return 1;
  const fitting = memoryNeed ? getMachineDefaults().memoryBytes / (MEMORY_MARGIN * memoryNeed.bytes) : Infinity;
  return Math.max(1, Math.min(availableParallelism(), resolveCohortRules(resolved.job).perRound, Math.floor(fitting)));
}

/**
 * Each worker's share of this machine. It is that of the default number of workers, whatever number was asked for, because
 * threads and the budget change a large model's bits and the number of workers must not.
 */
export function chooseWorkerDefaults(
  inputs: RunInputs,
  { backend = 'auto', launcher }: { backend?: BackendChoice; launcher?: 'local' | 'slurm' },
): EngineSettings {
  // A Slurm task has one core unless it asks for more.
  if (launcher === 'slurm') return { ...getMachineDefaults(), largeModelThreads: 1 };
  return getMachineDefaults(countDefaultWorkers(inputs, backend));
}

const MAX_CLIENTS_AT_ONCE = 16;
/** The weights that a worker's clients may hold on a GPU together. A larger model fills a submission by itself. */
const MAX_VALUES_AT_ONCE = 16e6;

/** On a GPU, clients with a small model compute together, so that they share submissions and waits. */
export function countClientsAtOnce(job: Job, model: Domain['model'], backend: BackendName): number {
  if (backend !== 'webgpu' || hasLongSteps(job)) return 1;
  const values = total(Object.values(model.tensors).map(({ shape }) => countElements(shape)));
  return Math.max(1, Math.min(MAX_CLIENTS_AT_ONCE, Math.floor(MAX_VALUES_AT_ONCE / values)));
}
