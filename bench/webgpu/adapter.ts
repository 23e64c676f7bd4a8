import { DAWN_FLAGS } from '../../kernels/webgpu/node/dawn-flags.js';
import { inputError } from '../../shared/errors.js';
import { loadDawn } from './packages.js';

/** Dawn rounds timestamps by default, as a browser must. */
const EXACT_TIMESTAMPS = 'disable-dawn-features=timestamp_quantization';

let dawn: Promise<GPU> | undefined;

/** Puts Dawn where a browser has WebGPU, so that the baselines are given the same adapter as Covey. */
async function installDawn(): Promise<GPU> {
  const { create, globals } = await loadDawn();
  const gpu = create([...DAWN_FLAGS, EXACT_TIMESTAMPS]);
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, 'navigator', { value: { gpu, userAgent: 'Node.js' }, configurable: true });
  return gpu;
}

/** An adapter gives only one device, so each back end needs a call of its own. */
export async function openAdapter(): Promise<GPUAdapter> {
  dawn ??= installDawn();
  const adapter = await (await dawn).requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) throw inputError('WebGPU found no adapter. Install a Vulkan, Metal or Direct3D 12 driver.');
  return adapter;
}
