// Runs a benchmark. The one for WebGPU gets an adapter as the tests do; with --bundle it is built as one file instead.
import { run } from './project.mjs';

const GPU_SUITES = ['webgpu', 'decode'];
const BUNDLE = 'dist/covey-bench-webgpu.mjs';

/** SQLite is native, and is reached only through an import that the benchmark never uses. */
const withoutSqlite = {
  name: 'without-sqlite',
  setup: (build) => build.onResolve({ filter: /^libsql$/ }, () => ({ external: true, sideEffects: false })),
};

const args = process.argv.slice(2);
const suite = args.find((argument) => !argument.startsWith('-'));

if (suite === 'webgpu' && args.includes('--bundle')) {
  const { build } = await import('esbuild');
  await build({
    entryPoints: ['dist/bench/webgpu/standalone-main.js'],
    outfile: BUNDLE,
    bundle: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    plugins: [withoutSqlite],
    // Bundled CommonJS code still asks for Node's own modules through `require`.
    banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
  });
  console.log(`Wrote ${BUNDLE}. Copy it anywhere, and run it with Node.`);
} else {
  const launcher = GPU_SUITES.includes(suite) ? ['scripts/with-gpu.mjs'] : [];
  run(process.execPath, [...launcher, 'dist/bench/main.js', ...args], { stdio: 'inherit' });
}
