import { CoveyError, getErrorMessage } from '../shared/errors.js';
import type { Backend, BackendChoice } from './backend.js';

/** The back ends of a platform. */
export interface AvailableBackends {
  openCpu(): Promise<Backend>;
  /** Throws if there is no adapter, and `open` if the adapter fails its self-test. */
  findGpu(): Promise<{ isSoftware: boolean; open(): Promise<Backend> }>;
}

const MAX_DEVICE_LOSSES = 3;

type Gpu = Awaited<ReturnType<AvailableBackends['findGpu']>>;

/** A kernel variant may lose the device during its self-test. That is recorded, so a new device does without it. */
async function openGpu(first: Gpu, findGpu: AvailableBackends['findGpu']): Promise<Backend> {
  let gpu = first;
  for (let losses = 0; ; losses++) {
    try {
      return await gpu.open();
    } catch (error) {
      const isLost = error instanceof CoveyError && error.code === 'lost';
      if (!isLost || losses === MAX_DEVICE_LOSSES) throw error;
      gpu = await findGpu();
    }
  }
}

/** `auto` takes a hardware GPU if one works, and if one does not, says why in `info.advice`. `webgpu` never falls back. */
export async function openChosenBackend(
  choice: BackendChoice,
  { openCpu, findGpu }: AvailableBackends,
): Promise<Backend> {
  if (choice === 'cpu') return openCpu();
  if (choice === 'webgpu') return openGpu(await findGpu(), findGpu);
  const gpu = await findGpu().catch(() => undefined);
  if (!gpu || gpu.isSoftware) return openCpu();
  try {
    return await openGpu(gpu, findGpu);
  } catch (error) {
    const cpu = await openCpu();
    const reason = `The GPU cannot be used, so Covey computes on the CPU. ${getErrorMessage(error)}`;
    return { ...cpu, info: { ...cpu.info, advice: [reason, cpu.info.advice].filter(Boolean).join(' ') } };
  }
}
