// Deno's WebGPU is wgpu with the naga compiler, as Firefox's is. Every other test runs on Dawn.

import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { start } from '../support/cli.js';
import { hasWebGpu } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { installDeno, QUIET_RUNTIMES } from '../support/runtimes.js';

const kernels = pathToFileURL(packagePath('dist', 'kernels'));

/** Prints a line for each tuning whose name its argument matches. */
const PROGRAM = `
import { conformanceCases } from '${kernels}/conformance/all-cases.js';
import { checkCase } from '${kernels}/conformance/check-case.js';
import { readRandomFile } from '${kernels}/conformance/random-tensors.js';
import { createWebGpuBackend } from '${kernels}/webgpu/backend.js';
import { selectNewCases } from '${kernels}/webgpu/case-shaders.js';
import { listCoveringTunings } from '${kernels}/webgpu/named-tunings.js';

const tunings = listCoveringTunings(await navigator.gpu.requestAdapter()).filter(({ name }) => name.match(Deno.args[0]));
for (const [i, cases] of selectNewCases(conformanceCases, tunings).entries()) {
  const { name, tuning } = tunings[i];
  const backend = await createWebGpuBackend(await navigator.gpu.requestAdapter(), readRandomFile, { tuning });
  const faults = {};
  for (const [title, testCase] of Object.entries(cases)) faults[title] = await checkCase(backend, testCase);
  await backend.close();
  console.log(JSON.stringify({ name, cases: Object.keys(cases).length, faults }));
}
`;

test.runIf(hasWebGpu)('the conformance cases pass on wgpu', async () => {
  const { status, stderr, events } = await start([process.env.CI ? '^hardware$' : '.', '--json'], {
    cwd: scratch({ 'program.js': PROGRAM }),
    runtime: [installDeno(), 'run', '--allow-all', '--unstable-webgpu'],
    main: 'program.js',
    // The cases are tiny, so lavapipe would take far longer to optimise a kernel than to run it.
    env: { ...QUIET_RUNTIMES, GALLIVM_PERF: 'nopt' },
  }).exited;

  expect(status, stderr).toBe(0);
  expect(events.find(({ name }) => name === 'hardware').cases).toBeGreaterThan(40);
  for (const { name, faults } of events) expect.soft(faults, name).toEqual({});
});
