import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CoveyError } from '../../shared/errors.js';
import { cachePath } from '../../shared/node/asset-folder.js';
import { torchPython } from './python.js';

const packagesOf = (python: string) =>
  execFileSync(python, ['-c', 'import sysconfig; print(sysconfig.get_path("purelib"))'], { encoding: 'utf8' }).trim();

/** A Python with one release of a peer, in a cache folder of its own. It borrows PyTorch, whose packages come last. */
export function peerPython(name: string, version: string): string {
  const folder = cachePath(`${name}-${version}`);
  const python = join(folder, 'bin', 'python');
  const ready = join(folder, 'ready');
  if (existsSync(ready)) return python;
  const borrowed = packagesOf(torchPython());
  process.stderr.write(`Installing ${name} ${version} into ${folder}\n`);
  try {
    execFileSync('python3', ['-m', 'venv', folder], { stdio: ['ignore', 2, 2] });
    const install = ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', `${name}==${version}`];
    execFileSync(python, install, { stdio: ['ignore', 2, 2] });
  } catch (cause) {
    throw new CoveyError('failed', `${name} could not be installed. This needs access to PyPI.`, { cause });
  }
  writeFileSync(join(packagesOf(python), 'torch.pth'), `${borrowed}\n`);
  writeFileSync(ready, '');
  return python;
}
