import { getErrorMessage } from '../shared/errors.js';
import type { Backend } from './backend.js';

/** What `auto` does with a GPU: if it cannot be opened, or fails its self-test, the CPU is used and its `advice` says why. */
export async function fallBackToCpu(
  openGpu: () => Promise<Backend>,
  openCpu: () => Promise<Backend>,
): Promise<Backend> {
  try {
    return await openGpu();
  } catch (error) {
    const cpu = await openCpu();
    const reason = `The GPU cannot be used, so Covey computes on the CPU. ${getErrorMessage(error)}`;
    return { ...cpu, info: { ...cpu.info, advice: [reason, cpu.info.advice].filter(Boolean).join(' ') } };
  }
}
