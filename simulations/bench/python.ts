import { spawnSync } from 'node:child_process';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { CoveyError } from '../../shared/errors.js';

/** A Python that has PyTorch, in a cache folder. Peers are never dependencies of the package. */
export function torchPython(): string {
  const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'covey', 'torch');
  const python = process.platform === 'win32' ? join(folder, 'Scripts', 'python.exe') : join(folder, 'bin', 'python');
  const succeeds = (command: string, args: string[], output: 2 | 'ignore' = 2) =>
    spawnSync(command, args, { stdio: ['ignore', output, output] }).status === 0;
  if (succeeds(python, ['-c', 'import numpy, safetensors, torch'], 'ignore')) return python;
  process.stderr.write(`Installing PyTorch into ${folder}\n`);
  if (
    succeeds('python3', ['-m', 'venv', folder]) &&
    succeeds(python, ['-m', 'pip', 'install', '--quiet', 'numpy', 'safetensors', 'torch'])
  )
    return python;
  throw new CoveyError(
    'failed',
    'PyTorch could not be installed. This needs python3 with its venv module, and access to PyPI.',
  );
}
