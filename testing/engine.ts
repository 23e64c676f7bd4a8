import type { BackendName } from '../kernels/backend.js';
import { type Compute, Engine } from '../kernels/engine.js';
import { openBackend } from '../kernels/node/backends.js';

/** Runs training steps outside any federation. */
export interface TestEngine {
  /** Calls `work` with what a task gets as `client.compute`, and then frees all that it loaded. */
  scope<T>(work: (compute: Compute) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/** Opens an engine on the calling thread, where a debugger can follow it. `webgpu` fails if there is no adapter. */
export async function openTestEngine(backend: BackendName = 'cpu'): Promise<TestEngine> {
  return new Engine(await openBackend(backend));
}
