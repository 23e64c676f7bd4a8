import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { scratch } from '../support/files.js';

const closed = createServer().listen(0, '127.0.0.1');
await once(closed, 'listening');
const { port } = closed.address();
closed.close();

/** A user's environment: none of npm's settings from this run, no test driver, and a compiler that always fails. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_|ONNXRUNTIME_|VK_|LD_LIBRARY_PATH|NODE_ENV)/.test(name)),
  ),
  CC: 'false',
  CXX: 'false',
  // ONNX Runtime's install script downloads through this proxy, which is not there. npm itself ignores it.
  GLOBAL_AGENT_HTTP_PROXY: `http://127.0.0.1:${port}`,
};

function run(cwd, command, ...args) {
  const { status, stdout, stderr } = spawnSync(command, args, { cwd, env, encoding: 'utf8' });
  expect(status, `${command} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return { stdout, stderr };
}

/** With loopback as the only network, where the system lets us make such a namespace. */
const isolation = ['unshare', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
const canIsolate = spawnSync(isolation[0], [...isolation.slice(1), 'true']).status === 0;
const offline = (cwd, ...command) => run(cwd, ...(canIsolate ? isolation : []), ...command);

function expectDefaultJobToRun(app) {
  const { stdout, stderr } = offline(app, join(app, 'node_modules', '.bin', 'covey'), 'simulate', '--json');
  expect(JSON.parse(stdout.trim().split('\n').at(-1)).metrics.accuracy).toBeGreaterThanOrEqual(0.97);
  return stderr;
}

const newApp = () => scratch({ 'package.json': '{"private": true, "type": "module"}' });

const { exports } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
const NODE_ENTRIES = Object.keys(exports).filter((entry) => !['./client/worker', './package.json'].includes(entry));

const packed = scratch();
run(packagePath(), 'npm', 'pack', '--ignore-scripts', '--pack-destination', packed);
const tarball = join(packed, readdirSync(packed)[0]);

test('the packed release installs with scripts off and no compiler, and runs its first command offline', () => {
  expect(statSync(tarball).size).toBeLessThan(5e6);
  const app = newApp();
  run(app, 'npm', 'install', '--ignore-scripts', tarball);
  expect(expectDefaultJobToRun(app)).toBe('');
  const imports = NODE_ENTRIES.map((entry) => `await import('${entry.replace('.', 'covey-fl')}');`);
  run(app, process.execPath, '--input-type=module', '--eval', imports.join(''));
});

test.each([
  ['the pack', tarball],
  ['a git URL', `git+file://${packagePath()}`],
])('a plain install from %s works where CUDA cannot be downloaded, and says so if it is slower', (_, source) => {
  const app = newApp();
  run(app, 'npm', 'install', source);
  const native = existsSync(join(app, 'node_modules', 'onnxruntime-node'));
  expect(expectDefaultJobToRun(app).includes('ONNXRUNTIME_NODE_INSTALL=skip')).toBe(!native);
});
