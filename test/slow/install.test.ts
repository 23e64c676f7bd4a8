import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { createApp, getInstalledApp, getTarball, run } from '../support/installed-package.js';

/** With loopback as the only network, where the system lets us make such a namespace. */
const isolation = ['unshare', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
const canIsolate = spawnSync(isolation[0], [...isolation.slice(1), 'true']).status === 0;
const offline = (cwd, ...command) => run(cwd, ...(canIsolate ? isolation : []), ...command);

function expectDefaultJobToRun(app) {
  const { stdout, stderr } = offline(app, join(app, 'node_modules', '.bin', 'covey'), 'simulate', '--json');
  expect(JSON.parse(stdout.trim().split('\n').at(-1)).metrics.accuracy).toBeGreaterThanOrEqual(0.97);
  return stderr;
}

const { exports } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
const NODE_ENTRIES = Object.keys(exports).filter((entry) => !['./client/worker', './package.json'].includes(entry));

const tarball = getTarball();

test('the packed release installs with scripts off and no compiler, and runs its first command offline', () => {
  expect(statSync(tarball).size).toBeLessThan(5e6);
  const app = getInstalledApp();
  expect(expectDefaultJobToRun(app)).toBe('');
  const imports = NODE_ENTRIES.map((entry) => `await import('${entry.replace('.', 'covey-fl')}');`);
  run(app, process.execPath, '--input-type=module', '--eval', imports.join(''));
});

test.each([
  ['the pack', tarball],
  ['a git URL', `git+file://${packagePath()}`],
])('a plain install from %s works where CUDA cannot be downloaded, and says so if it is slower', (_, source) => {
  const app = createApp();
  run(app, 'npm', 'install', source);
  const native = existsSync(join(app, 'node_modules', 'onnxruntime-node'));
  expect(expectDefaultJobToRun(app).includes('ONNXRUNTIME_NODE_INSTALL=skip')).toBe(!native);
});
