import { availableParallelism, totalmem } from 'node:os';
import { inputError } from '../../shared/errors.js';
import { openChosenBackend } from '../choose-backend.js';
import { Engine, type OpenBackend } from '../engine.js';
import type { EngineOptions, EngineSettings } from '../engine-settings.js';
import { openThreadBackend } from './backend-thread.js';
import { probeWebGpu } from './webgpu-probe.js';

/** The rest is left to the system and to other programs. */
const MEMORY_FRACTION = 0.75;
/** Many small processes stay far below their budgets, and must not be refused a rare long record. */
const MIN_SHARE_BYTES = 2e9;
/** A cap, so that a large shared host is not taken whole. */
const MAX_DEFAULT_THREADS = 16;

/**
 * The settings of each of so many processes that share this machine, or its container. They follow from its size and never
 * from its load, so that the same machine gives the same bits.
 */
export function getMachineDefaults(processes = 1): Required<Omit<EngineSettings, 'tuning'>> {
  const usableBytes = MEMORY_FRACTION * Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const cores = Math.floor(availableParallelism() / processes);
  return {
    threads: 1,
    largeModelThreads: Math.max(1, Math.min(cores, MAX_DEFAULT_THREADS)),
    memoryBytes: Math.floor(Math.min(usableBytes, Math.max(usableBytes / processes, MIN_SHARE_BYTES))),
  };
}

const openOnThread: OpenBackend = (choice, options) =>
  openChosenBackend(choice, {
    openCpu: () => openThreadBackend('cpu', options),
    async findGpu() {
      const probe = await probeWebGpu();
      if (probe.found) return { isSoftware: probe.software, open: () => openThreadBackend('webgpu', options) };
      if (!probe.crashed) throw inputError(probe.why);
      // There may be a GPU, so `auto` must say why it is not used.
      return { isSoftware: false, open: () => Promise.reject(inputError(probe.why)) };
    },
  });

/** An engine that computes on its own thread. */
export function openEngine(options: EngineOptions = {}): Promise<Engine> {
  return Engine.open(openOnThread, { ...options, defaults: options.defaults ?? getMachineDefaults() });
}
