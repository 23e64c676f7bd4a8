import { inputError } from '../../shared/errors.js';
import type { BackendChoice } from '../backend.js';
import { Engine } from '../engine.js';
import { openThreadBackend } from './backend-thread.js';
import { probeWebGpu } from './webgpu-probe.js';

/** An engine that computes on its own thread. `auto` takes a hardware GPU if there is one; `webgpu` never falls back. */
export async function openEngine(choice: BackendChoice = 'auto', threads = 1): Promise<Engine> {
  if (choice === 'cpu') return new Engine(await openThreadBackend('cpu', threads));
  const probe = await probeWebGpu();
  if (choice === 'webgpu' && !probe.found) throw inputError(probe.why);
  const useGpu = choice === 'webgpu' || (probe.found && !probe.software);
  return new Engine(await openThreadBackend(useGpu ? 'webgpu' : 'cpu', threads));
}
