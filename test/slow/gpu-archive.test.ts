// The portable archive, on a machine that has nothing but glibc, a shell and a Vulkan driver.

import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { ensureTorchPython } from '../../bench/python.js';
import { bundleGpuArchive } from '../../scripts/bundle-bench.mjs';
import { packagePath } from '../../shared/node/files.js';
import { start } from '../support/cli.js';
import { hasWebGpu } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';

const GLIBC = /^(ld-linux|lib(c|dl|m|pthread|rt)\.so)/;
/** The archive must bring these itself. */
const COMPILER_RUNTIME = /^lib(stdc\+\+|gcc_s)\./;

/** Set when the tests have fetched a software driver. */
const driverManifest = process.env.VK_ICD_FILENAMES;

/** Lays out the driver as a container has NVIDIA's: under that name, in that folder, and with no manifest. */
function makeEmptyRoot() {
  const root = scratch({ 'dev/null': '', 'proc/.keep': '', 'tmp/.keep': '' });
  const driver = JSON.parse(readFileSync(driverManifest, 'utf8')).ICD.library_path;
  const driverFolder = join(root, 'usr/local/nvidia/lib64');
  const copy = (from, to) => cpSync(from, to, { dereference: true });
  copy('/bin/sh', join(root, 'bin/sh'));
  copy(driver, join(driverFolder, 'libGLX_nvidia.so.0'));
  for (const library of execFileSync('ldd', [driver], { encoding: 'utf8' }).match(/\/\S+/g)) {
    const name = basename(library);
    if (GLIBC.test(name)) copy(library, join(root, library));
    else if (!COMPILER_RUNTIME.test(name)) copy(library, join(driverFolder, name));
  }
  return root;
}

test.runIf(hasNamespaces && driverManifest)('the archive runs in an empty root, with no network', async () => {
  const archive = join(scratch(), 'archive.tar.gz');
  await bundleGpuArchive(archive);
  expect(statSync(archive).size).toBeLessThan(55e6);
  const root = makeEmptyRoot();
  execFileSync('tar', ['-xzf', archive, '-C', root]);
  const { inside, sh } = await host();
  sh(`mount --bind /dev/null ${root}/dev/null && mount --rbind /proc ${root}/proc`);

  // Other tests check the kernels, and they may share the machine, so there is time to spare.
  const only = process.env.CI ? ['--only', 'self-test|mlp'] : [];
  const runtime = ['env', '-i', '/usr/sbin/chroot', root];
  const flags = ['--json', '--time-limit', '1100', ...only];
  const { status, events, stderr } = await start(flags, { inside, runtime, main: '/covey-bench-gpu/run' }).exited;

  expect(events, stderr).toHaveLength(1);
  const [{ errors, selfTest, conformance, benchmarks, torch }] = events;
  expect(errors).toBeUndefined();
  expect(selfTest.f32.result).toBe('passed');
  expect(benchmarks.mlp.kernels).toContainEqual(expect.objectContaining({ kernel: expect.stringMatching(/^matmul/) }));
  expect(torch.notRun).toContain('python3 cannot be run');
  for (const [tuning, { failures }] of Object.entries(conformance ?? {})) expect(failures, tuning).toEqual({});
  expect(status).toBe(0);
});

test.runIf(hasWebGpu)('the same steps run in PyTorch, for a ratio', async () => {
  const only = process.env.CI ? 'mlp' : 'mlp|lenet|gpt|matmul';
  const flags = ['--json', '--only', only, '--python', ensureTorchPython(), '--torch-device', 'cpu'];
  const main = packagePath('dist', 'bench', 'gpu', 'main.js');
  const [{ errors, ratios }] = (await start([...flags, '--time-limit', '1100'], { main }).exited).events;
  expect(errors).toBeUndefined();
  expect(Object.keys(ratios)).toEqual(only.split('|'));
});
