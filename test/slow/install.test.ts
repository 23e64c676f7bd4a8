import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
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

/** The plugin lies in the app, and so imports the installed package. */
function expectPluginSweepToRun(app) {
  copyFileSync(packagePath('examples', 'median.mjs'), join(app, 'my-method.mjs'));
  const arms = { mine: { method: 'median', grid: { 'train.epochs': [1, 2] } } };
  writeFileSync(join(app, 'sweep.yaml'), JSON.stringify({ seeds: [1], job: { rounds: 1, 'clients.count': 3 }, arms }));
  const command = [join(app, 'node_modules', '.bin', 'covey'), 'experiment', 'sweep.yaml', '--plugin', 'my-method.mjs'];
  const { stdout } = offline(app, ...command);
  expect(stdout).toMatch(/mine, train.epochs=1 − mine, train.epochs=2 +[+-]\d+\.\d%/);
  expect(readFileSync(join(app, 'runs', 'experiments', 'sweep.html'), 'utf8')).toContain('"mine, train.epochs=2"');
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
])('a plain install from %s runs the default job and a sweep where CUDA cannot be downloaded', (_, source) => {
  const app = createApp();
  run(app, 'npm', 'install', source);
  const native = existsSync(join(app, 'node_modules', 'onnxruntime-node'));
  expect(expectDefaultJobToRun(app).includes('ONNXRUNTIME_NODE_INSTALL=skip')).toBe(!native);
  expectPluginSweepToRun(app);
});
