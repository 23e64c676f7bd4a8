import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Server } from '@grpc/grpc-js';
import semver from 'semver';
import { expect, test } from 'vitest';
import { checkNode } from '../cli/diagnostics.js';
import { adviseOnNativeRuntime } from '../kernels/node/backends.js';
import { packagePath } from '../shared/node/files.js';
import { OPTIONAL_PARTS } from '../shared/node/optional-packages.js';
import { scratch } from './support/files.js';

const readJson = (name: string) => JSON.parse(readFileSync(packagePath(name), 'utf8'));
const { engines, dependencies, optionalDependencies } = readJson('package.json');

test('every dependency runs on the oldest Node that the package allows', () => {
  const oldest = semver.minVersion(engines.node);
  const unmet = Object.entries(readJson('package-lock.json').packages).filter(
    ([, { dev, engines }]) => !dev && engines?.node && !semver.satisfies(oldest, engines.node),
  );
  expect(unmet.map(([name]) => name)).toEqual([]);
});

test('each optional dependency belongs to a part, whose error names it', () => {
  const named = new Set(Object.values(OPTIONAL_PARTS).flatMap(({ packages }) => packages));
  expect([...named].sort()).toEqual(Object.keys(optionalDependencies).sort());
});

test('grpc-js is held to one minor version, which has the private method that the server wraps', () => {
  expect(dependencies['@grpc/grpc-js']).toMatch(/^~?\d/);
  expect(Server.prototype.createHttp2Server).toBeTypeOf('function');
});

test.each([
  ['v20.9.0', 'linux', 'x64', 'failed', 'needs v20.19.0'],
  ['v20.19.0', 'linux', 'arm64', 'ok', 'linux arm64'],
  ['v24.1.0', 'darwin', 'x64', 'ok', 'darwin x64'],
  ['v24.1.0', 'win32', 'x64', 'note', 'ignores file modes'],
  ['v24.1.0', 'win32', 'arm64', 'failed', 'Install Node for x64'],
])('doctor on Node %s, %s %s: %s', (version, platform, arch, status, detail) => {
  expect(checkNode({ version, platform, arch })).toEqual({ status, detail: expect.stringContaining(detail) });
});

test('installing again is advised for a missing ONNX Runtime, and not for one that has no binary for the machine', () => {
  expect(adviseOnNativeRuntime({ code: 'ERR_MODULE_NOT_FOUND' })).toContain('install Covey again');
  const onIntelMac = Object.assign(
    new Error("Cannot find module '../bin/napi-v6/darwin/x64/onnxruntime_binding.node'"),
    {
      code: 'MODULE_NOT_FOUND',
    },
  );
  expect(adviseOnNativeRuntime(onIntelMac)).toContain('no build that loads on this machine');
  expect(adviseOnNativeRuntime(onIntelMac)).not.toContain('install');
});

test('a write gets past renames that fail for a moment, as they do beside a virus scanner on Windows', () => {
  const folder = scratch();
  // A stand-in for the scanner: every other rename fails. It must be in place before Covey loads.
  const program = `
    import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    let calls = 0;
    const failFirst = () => {
      if (calls++ % 2 === 0) throw Object.assign(new Error('in use'), { code: 'EPERM' });
    };
    for (const [owner, name] of [[fs, 'rename'], [fs, 'renameSync'], [fs.promises, 'rename']]) {
      const rename = owner[name];
      owner[name] = (...args) => (failFirst(), rename(...args));
    }
    syncBuiltinESMExports();
    const files = await import(${JSON.stringify(pathToFileURL(packagePath('dist/shared/node/files.js')))});
    await files.writeAtomically('first', 'one');
    files.writeAtomicallySync('second', Buffer.from('two'), 0o600);
    process.stdout.write(String(calls));`;
  const renames = execFileSync(process.execPath, ['--input-type=module', '--eval', program], { cwd: folder });
  expect(String(renames)).toBe('4');
  expect(readFileSync(join(folder, 'first'), 'utf8')).toBe('one');
  expect(readFileSync(join(folder, 'second'), 'utf8')).toBe('two');
});
