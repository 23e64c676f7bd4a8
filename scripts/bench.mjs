// Runs a benchmark. Those for WebGPU get an adapter as the tests do, and with --bundle two are built for another machine.
import { run } from './project.mjs';

const SCRIPT = 'dist/covey-bench-webgpu.mjs';
const ARCHIVE = 'dist/covey-bench-gpu.tar.gz';
const GPU_SUITES = ['webgpu', 'decode'];

const args = process.argv.slice(2);
const suite = args.find((argument) => !argument.startsWith('-'));

async function writeBundle() {
  const { bundleGpuArchive, bundleWebGpuScript } = await import('./bundle-bench.mjs');
  if (suite === 'webgpu') {
    await bundleWebGpuScript(SCRIPT);
    console.log(`Wrote ${SCRIPT}. Copy it anywhere, and run it with Node.`);
  } else {
    const megabytes = ((await bundleGpuArchive(ARCHIVE)) / 1e6).toFixed(1);
    console.log(`Wrote ${ARCHIVE} (${megabytes} MB). Unpack it on a Linux x64 machine, and run covey-bench-gpu/run.`);
  }
}

if (['webgpu', 'gpu'].includes(suite) && args.includes('--bundle')) {
  await writeBundle().catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  });
} else if (suite === 'gpu') {
  const flags = args.toSpliced(args.indexOf(suite), 1);
  run(process.execPath, ['scripts/with-gpu.mjs', 'dist/bench/gpu/main.js', ...flags], { stdio: 'inherit' });
} else {
  const launcher = GPU_SUITES.includes(suite) ? ['scripts/with-gpu.mjs'] : [];
  run(process.execPath, [...launcher, 'dist/bench/main.js', ...args], { stdio: 'inherit' });
}
