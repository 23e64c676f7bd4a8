import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { packagePath } from '../../shared/node/files.js';

export type WebGpuProbe =
  | { found: false; why: string; crashed?: true }
  | { found: true; adapter: string; software: boolean; maxBindingBytes: number };

const PROBE_TIMEOUT_MS = 20_000;

/** Looks for a WebGPU adapter from another process, because Dawn prints warnings and a bad driver can crash. */
export async function probeWebGpu(): Promise<WebGpuProbe> {
  const script = packagePath('dist', 'kernels', 'node', 'webgpu-probe-main.js');
  try {
    const { stdout } = await promisify(execFile)(process.execPath, [script], { timeout: PROBE_TIMEOUT_MS });
    return JSON.parse(stdout.trim().split('\n').at(-1) ?? '');
  } catch {
    return { found: false, crashed: true, why: 'The graphics driver crashed or did not answer. Use --backend cpu.' };
  }
}
