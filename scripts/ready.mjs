// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work on a fresh clone.
import { existsSync, readFileSync } from 'node:fs';
import { BUILD_STAMP, run, sourceDigest } from './project.mjs';

const read = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);

const { dependencies, optionalDependencies, devDependencies } = JSON.parse(read('package.json'));
const { packages } = JSON.parse(read('package-lock.json'));
const installed = (name) =>
  JSON.parse(read(`node_modules/${name}/package.json`) ?? '{}').version === packages[`node_modules/${name}`]?.version;

// The build needs the optional packages' types, but not the two native engines, whose install scripts can fail.
const needed = Object.keys({ ...dependencies, ...optionalDependencies, ...devDependencies }).filter(
  (name) => !['onnxruntime-node', 'webgpu'].includes(name),
);

// No dependency needs its install script, and ONNX Runtime's would download CUDA.
if (!needed.every(installed)) {
  run('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-audit', '--no-fund'], {
    shell: process.platform === 'win32',
  });
}
if (read(BUILD_STAMP) !== sourceDigest()) run(process.execPath, ['scripts/build.mjs']);
