// The packed release, and projects that install it as a user would.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, renameSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, inject } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { scratch } from './files.js';

const closed = createServer().listen(0, '127.0.0.1');
await once(closed, 'listening');
const { port } = closed.address();
closed.close();

/** A user's environment: none of npm's settings from this run, no test driver, and a compiler that always fails. */
const USER_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_|ONNXRUNTIME_|VK_|LD_LIBRARY_PATH|NODE_ENV)/.test(name)),
  ),
  CC: 'false',
  CXX: 'false',
  // ONNX Runtime's install script downloads through this proxy, which is not there. npm itself ignores it.
  GLOBAL_AGENT_HTTP_PROXY: `http://127.0.0.1:${port}`,
};

export const tryRun = (cwd, command, ...args) => spawnSync(command, args, { cwd, env: USER_ENV, encoding: 'utf8' });

/** Runs a command that must succeed. */
export function run(cwd, command, ...args) {
  const { status, stdout, stderr } = tryRun(cwd, command, ...args);
  expect(status, `${command} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return { stdout, stderr };
}

export const createApp = () => scratch({ 'package.json': '{"private": true, "type": "module"}' });

/** A folder that `build` makes once for the whole suite, whose files run one at a time. */
function getSharedFolder(name: string, build: () => string): string {
  const folder = join(inject('scratchRoot'), name);
  if (!existsSync(folder)) renameSync(build(), folder);
  return folder;
}

export function getTarball(): string {
  const folder = getSharedFolder('packed', () => {
    const packed = scratch();
    run(packagePath(), 'npm', 'pack', '--ignore-scripts', '--pack-destination', packed);
    return packed;
  });
  return join(folder, readdirSync(folder)[0]);
}

/** A project that has installed the tarball with scripts off. Leave its node_modules as you found it. */
export const getInstalledApp = () =>
  getSharedFolder('installed-app', () => {
    const app = createApp();
    run(app, 'npm', 'install', '--ignore-scripts', getTarball());
    return app;
  });
