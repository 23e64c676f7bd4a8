// Runs every method on WebGPU under each kernel variant that the adapter has, with the bounds trap. An argument is a
// regular expression that picks tunings by name.
import { spawnSync } from 'node:child_process';
import { requestAdapter } from '../dist/kernels/node/backends.js';
import { listCoveringTunings } from '../dist/kernels/webgpu/named-tunings.js';

const VITEST = ['node_modules/vitest/vitest.mjs', 'run', '--project', 'gpu', 'test/gpu/registry'];

const available = listCoveringTunings(await requestAdapter()).map(({ name }) => name);
const chosen = available.filter((name) => new RegExp(process.argv[2] ?? '').test(name));
if (chosen.length === 0) {
  console.error(`No tuning matches. This adapter has ${available.join(', ')}.`);
  process.exit(2);
}

const failed = [];
for (const name of chosen) {
  console.log(`\nUnder the tuning ${name}:`);
  const env = { ...process.env, COVEY_TEST_TUNING: name };
  if (spawnSync(process.execPath, VITEST, { stdio: 'inherit', env }).status !== 0) failed.push(name);
}
console.log(failed.length > 0 ? `Failed under ${failed.join(', ')}.` : `Passed under ${chosen.join(', ')}.`);
process.exit(failed.length > 0 ? 1 : 0);
