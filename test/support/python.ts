import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { ensureTorchPython } from '../../bench/python.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { packagePath } from '../../shared/node/files.js';

/** The path of a Python that has PyTorch, pytest and all that `covey_client` needs. */
export const ensureClientPython = () =>
  ensureTorchPython(['cryptography', 'grpcio', 'protobuf', 'pynacl', 'pyshamir', 'ruamel.yaml', 'pytest']);

/** Runs a program that can import `covey_client`, until the test ends. */
export function run(program, args, { env, ...options } = {}) {
  const running = promisify(execFile)(program, args, {
    ...options,
    env: { ...process.env, PYTHONPATH: packagePath('python'), PYTHONDONTWRITEBYTECODE: '1', ...env },
  });
  onTestFinished(() => running.child.kill('SIGKILL'));
  return running;
}

export const invite = async ({ out }, terms) =>
  (await callAdmin(out, 'Invite', { uses: 1, validSeconds: 600, ...terms })).invitation;
