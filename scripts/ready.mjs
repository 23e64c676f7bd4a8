// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work on a fresh clone.
import { existsSync, readFileSync } from 'node:fs';
import { BUILD_STAMP, run, sourceDigest } from './project.mjs';

const read = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);

const { dependencies, devDependencies } = JSON.parse(read('package.json'));
const { packages } = JSON.parse(read('package-lock.json'));
const installed = (name) =>
  JSON.parse(read(`node_modules/${name}/package.json`) ?? '{}').version === packages[`node_modules/${name}`]?.version;

// No dependency needs its install script, and ONNX Runtime's would download CUDA.
if (!Object.keys({ ...dependencies, ...devDependencies }).every(installed)) {
  run('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-audit', '--no-fund'], {
    shell: process.platform === 'win32',
  });
}
if (read(BUILD_STAMP) !== sourceDigest()) run(process.execPath, ['scripts/build.mjs']);
