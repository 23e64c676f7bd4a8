import { messageOf } from '../../shared/errors.js';
import { describeAdapter, isSoftware } from '../webgpu/backend.js';
import { requestAdapter } from './backends.js';
import type { Probe } from './probe.js';

const probe: Probe = await requestAdapter().then(
  (adapter) => ({
    found: true,
    adapter: describeAdapter(adapter),
    software: isSoftware(adapter),
    maxBindingBytes: adapter.limits.maxStorageBufferBindingSize,
  }),
  (error) => ({ found: false, why: messageOf(error) }),
);
process.stdout.write(`\n${JSON.stringify(probe)}\n`, () => process.exit(0));
