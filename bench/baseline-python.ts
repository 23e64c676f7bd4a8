import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CoveyError } from '../shared/errors.js';
import { cachePath } from '../shared/node/asset-folder.js';
import { ensureTorchPython } from './python.js';

const findSitePackages = (python: string) =>
  execFileSync(python, ['-c', 'import sysconfig; print(sysconfig.get_path("purelib"))'], { encoding: 'utf8' }).trim();

/** A Python with one release of a peer, in a cache folder of its own. It borrows PyTorch, whose packages come last. */
export function ensureBaselinePython(name: string, version: string): string {
  const folder = cachePath(`${name}-${version}`);
  const python = join(folder, 'bin', 'python');
  const readyMarker = join(folder, 'ready');
  if (existsSync(readyMarker)) return python;
  const torchPackages = findSitePackages(ensureTorchPython());
  process.stderr.write(`Installing ${name} ${version} into ${folder}\n`);
  try {
    execFileSync('python3', ['-m', 'venv', folder], { stdio: ['ignore', 2, 2] });
    const install = ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', `${name}==${version}`];
    execFileSync(python, install, { stdio: ['ignore', 2, 2] });
  } catch (cause) {
    throw new CoveyError('failed', `${name} could not be installed. This needs access to PyPI.`, { cause });
  }
  writeFileSync(join(findSitePackages(python), 'torch.pth'), `${torchPackages}\n`);
  writeFileSync(readyMarker, '');
  return python;
}
