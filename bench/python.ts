import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { CoveyError } from '../shared/errors.js';
import { cachePath } from '../shared/node/asset-folder.js';

const MODULES: Record<string, string> = { grpcio: 'grpc', protobuf: 'google.protobuf' };

/**
 * A Python that has PyTorch and `extraPackages`, in a cache folder. A package's name must be that of its module, or be in
 * `MODULES`. Peers are never dependencies of the package.
 */
export function ensureTorchPython(extraPackages: readonly string[] = []): string {
  const folder = cachePath('torch');
  const packages = ['numpy', 'safetensors', 'torch', ...extraPackages];
  const python = process.platform === 'win32' ? join(folder, 'Scripts', 'python.exe') : join(folder, 'bin', 'python');
  const succeeds = (command: string, args: string[], output: 2 | 'ignore' = 2) =>
    spawnSync(command, args, { stdio: ['ignore', output, output] }).status === 0;
  // Importing them would take seconds.
  const findModulesScript =
    'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))';
  if (succeeds(python, ['-c', findModulesScript, ...packages.map((name) => MODULES[name] ?? name)], 'ignore'))
    return python;
  process.stderr.write(`Installing ${packages.join(', ')} into ${folder}\n`);
  if (succeeds('python3', ['-m', 'venv', folder]) && succeeds(python, ['-m', 'pip', 'install', '--quiet', ...packages]))
    return python;
  throw new CoveyError(
    'failed',
    'PyTorch could not be installed. This needs python3 with its venv module, and access to PyPI.',
  );
}

/** One that can also export models to ONNX, and run them. */
export const ensureOnnxPython = (): string => ensureTorchPython(['torchvision', 'onnx', 'onnxscript', 'onnxruntime']);

/** For PyTorch on one thread, with no telemetry. */
export const quietEnvironment = () => ({
  ...process.env,
  OMP_NUM_THREADS: '1',
  HF_HUB_DISABLE_TELEMETRY: '1',
  HF_HUB_DISABLE_PROGRESS_BARS: '1',
  DO_NOT_TRACK: '1',
});
