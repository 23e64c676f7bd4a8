import { getErrorMessage } from '../../shared/errors.js';
import { describeAdapter, isSoftwareAdapter } from '../webgpu/backend.js';
import { requestAdapter } from './backends.js';
import type { WebGpuProbe } from './webgpu-probe.js';

const probe: WebGpuProbe = await requestAdapter().then(
  (adapter) => ({
    found: true,
    adapter: describeAdapter(adapter),
    software: isSoftwareAdapter(adapter),
    maxBindingBytes: adapter.limits.maxStorageBufferBindingSize,
  }),
  (error) => ({ found: false, why: getErrorMessage(error) }),
);
process.stdout.write(`\n${JSON.stringify(probe)}\n`, () => process.exit(0));
