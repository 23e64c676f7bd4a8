// Python environments for the frameworks that Covey is compared with. Each is installed on first use, into a cache
// folder, so that none of them is a dependency of the package.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CoveyError } from '../shared/errors.js';
import { cachePath } from '../shared/node/asset-folder.js';

const MODULE_BY_PACKAGE: Record<string, string> = {
  grpcio: 'grpc',
  protobuf: 'google.protobuf',
  pynacl: 'nacl',
  'scikit-learn': 'sklearn',
};

/**
 * Returns the path of a Python that has PyTorch and `extraPackages`. A package whose module has another name must be
 * listed in `MODULE_BY_PACKAGE`.
 */
export function ensureTorchPython(extraPackages: readonly string[] = []): string {
  const folder = cachePath('torch');
  const packages = ['numpy', 'safetensors', 'torch', ...extraPackages];
  const python = process.platform === 'win32' ? join(folder, 'Scripts', 'python.exe') : join(folder, 'bin', 'python');
  const succeeds = (command: string, args: string[], output: 2 | 'ignore' = 2) =>
    spawnSync(command, args, { stdio: ['ignore', output, output] }).status === 0;
  // `find_spec` only locates the modules. Importing them would take seconds.
  const findModulesScript =
    'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))';
  if (succeeds(python, ['-c', findModulesScript, ...packages.map((name) => MODULE_BY_PACKAGE[name] ?? name)], 'ignore'))
    return python;
  process.stderr.write(`Installing ${packages.join(', ')} into ${folder}\n`);
  if (succeeds('python3', ['-m', 'venv', folder]) && succeeds(python, ['-m', 'pip', 'install', '--quiet', ...packages]))
    return python;
  throw new CoveyError(
    'failed',
    'PyTorch could not be installed. This needs python3 with its venv module, and access to PyPI.',
  );
}

/** Returns the path of a Python that can also export PyTorch models to ONNX and run them. */
export const ensureOnnxPython = (): string => ensureTorchPython(['torchvision', 'onnx', 'onnxscript', 'onnxruntime']);

/** Environment variables that keep PyTorch to one thread and turn telemetry off. */
export const quietEnvironment = () => ({
  ...process.env,
  OMP_NUM_THREADS: '1',
  HF_HUB_DISABLE_TELEMETRY: '1',
  HF_HUB_DISABLE_PROGRESS_BARS: '1',
  DO_NOT_TRACK: '1',
});

const findSitePackages = (python: string) =>
  execFileSync(python, ['-c', 'import sysconfig; print(sysconfig.get_path("purelib"))'], { encoding: 'utf8' }).trim();

/**
 * Returns the path of a Python that has one release of another framework, such as Flower. It shares the PyTorch
 * environment's packages through a .pth file, and its own packages take precedence. `extraPackages` are installed beside it.
 */
export function ensureBaselinePython(name: string, version: string, extraPackages: readonly string[] = []): string {
  const folder = cachePath([name, version, ...extraPackages].join('-').replaceAll('==', '-'));
  const python = join(folder, 'bin', 'python');
  const readyMarker = join(folder, 'ready');
  if (existsSync(readyMarker)) return python;
  const torchPackages = findSitePackages(ensureTorchPython());
  process.stderr.write(`Installing ${name} ${version} into ${folder}\n`);
  try {
    execFileSync('python3', ['-m', 'venv', folder], { stdio: ['ignore', 2, 2] });
    const install = ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', `${name}==${version}`];
    execFileSync(python, [...install, ...extraPackages], { stdio: ['ignore', 2, 2] });
  } catch (cause) {
    throw new CoveyError('failed', `${name} could not be installed. This needs access to PyPI.`, { cause });
  }
  writeFileSync(join(findSitePackages(python), 'torch.pth'), `${torchPackages}\n`);
  writeFileSync(readyMarker, '');
  return python;
}
