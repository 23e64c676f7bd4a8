// Builds the two forms in which the WebGPU benchmarks travel to a machine that has no checkout.
import { execFileSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { cachePath } from '../dist/shared/node/asset-folder.js';
import { withLock } from '../dist/shared/node/lock.js';
import { createCondaEnvironment } from './conda.mjs';

const ARCHIVE_FOLDER = 'covey-bench-gpu';
const MAX_ARCHIVE_BYTES = 55e6;

/** By conda-forge package: where each library goes. That channel builds for old versions of glibc. */
const LIBRARIES = {
  'libvulkan-loader': 'lib/libvulkan.so.1',
  libstdcxx: 'lib/libstdc++.so.6',
  libgcc: 'lib/libgcc_s.so.1',
  libegl: 'nvidia/libEGL.so.1',
  libglvnd: 'nvidia/libGLdispatch.so.0',
};
/** What the official builds of Node link against: glibc, and two of the above. */
const NODE_LIBRARIES = /^(ld-linux|linux-vdso|lib(c|dl|m|pthread|rt|stdc\+\+|gcc_s)\.so)/;

const toManifest = (ICD) => JSON.stringify({ file_format_version: '1.0.0', ICD });

const TEXT_FILES = {
  // It uses only the shell's own commands, since the machine may have no others.
  run: `#!/bin/sh
case $0 in */*) here=\${0%/*} ;; *) here=. ;; esac
here=$(CDPATH= cd -- "$here" && pwd) || exit
export LD_LIBRARY_PATH="$here/lib\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$here/node" "$here/main.js" "$@"
`,
  'README.txt': `Covey's GPU tests and benchmarks, for Linux x64 with a Vulkan driver and glibc 2.34 or later.

    ./run > report.json

It takes under 5 minutes, and uses no network. If python3 has PyTorch with CUDA, the same steps run there for a ratio.
--python PATH names another Python, and --time-limit SECONDS gives a slow machine longer.
The licences are in licenses/. The libraries in lib/ and nvidia/ are conda-forge's builds, stripped of their symbols;
libstdc++ and libgcc are under the GPL, version 3, with GCC's runtime library exception.
`,
  'package.json': '{ "type": "module" }\n',
  'nvidia/vulkan-glx.json': toManifest({ library_path: 'libGLX_nvidia.so.0', api_version: '1.3.0' }),
  'nvidia/vulkan-egl.json': toManifest({ library_path: 'libEGL_nvidia.so.0', api_version: '1.3.0' }),
  'nvidia/egl-vendor.json': toManifest({ library_path: 'libEGL_nvidia.so.0' }),
};

/** SQLite is native, and is reached only through an import that the benchmarks never use. */
const withoutSqlite = {
  name: 'without-sqlite',
  setup: (bundler) => bundler.onResolve({ filter: /^libsql$/ }, () => ({ external: true, sideEffects: false })),
};

const bundle = (options) =>
  build({
    bundle: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    plugins: [withoutSqlite],
    // Bundled CommonJS code still asks for Node's own modules through `require`.
    banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
    ...options,
  });

/** One file of JavaScript, for a machine that has Node. */
export async function bundleWebGpuScript(outfile) {
  await bundle({ entryPoints: ['dist/bench/webgpu/standalone-main.js'], outfile });
}

/** The running Node's licence, if that Node can be copied to another machine. */
function findNodeLicense() {
  if (process.platform !== 'linux' || process.arch !== 'x64') throw new Error('Build the archive on Linux x64.');
  const linked = execFileSync('ldd', [process.execPath], { encoding: 'utf8' }).match(/[^\s/]+\.so[.\d]*/g);
  const prefix = dirname(dirname(process.execPath));
  const license = ['LICENSE', 'share/doc/nodejs/LICENSE'].map((path) => join(prefix, path)).find(existsSync);
  if (license && linked.every((library) => NODE_LIBRARIES.test(library))) return license;
  throw new Error(
    `The archive takes a copy of Node, and ${process.execPath} does not stand alone. Use a build from nodejs.org.`,
  );
}

/** Fetches the libraries once. Returns their folder, which also has each package's licence. */
function fetchLibraries() {
  const cache = cachePath('vulkan-runtime');
  const folder = join(cache, 'packages');
  const licenses = join(folder, 'licenses');
  return withLock(cache, async () => {
    if (Object.keys(LIBRARIES).every((name) => existsSync(join(licenses, name)))) return folder;
    rmSync(folder, { recursive: true, force: true });
    if (!createCondaEnvironment(folder, Object.keys(LIBRARIES)))
      throw new Error('The Vulkan loader could not be fetched. This needs micromamba or conda, and conda-forge.');
    for (const file of readdirSync(join(folder, 'conda-meta')).filter((name) => name.endsWith('.json'))) {
      const { name, extracted_package_dir: unpacked } = JSON.parse(readFileSync(join(folder, 'conda-meta', file)));
      if (!(name in LIBRARIES)) continue;
      for (const source of ['info/licenses', 'share/licenses'].map((path) => join(unpacked, path)).filter(existsSync))
        cpSync(source, join(licenses, name), { recursive: true });
    }
    return folder;
  });
}

/** The licence of each npm package that has code in a bundle, by its path in the archive. */
function listPackageLicenses({ outputs }) {
  const bundled = Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const names = new Set(bundled.flatMap((path) => /^node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []));
  return [...names, 'webgpu'].flatMap((name) =>
    readdirSync(join('node_modules', name))
      .filter((file) => /^licen[cs]e/i.test(file))
      .map((file) => [`licenses/${name}/${file}`, join('node_modules', name, file)]),
  );
}

/** An archive for a Linux x64 machine that has a Vulkan driver and nothing else. Returns its size in bytes. */
export async function bundleGpuArchive(outfile) {
  const nodeLicense = findNodeLicense();
  const libraries = await fetchLibraries();
  const staging = mkdtempSync(join(tmpdir(), 'covey-archive-'));
  const root = join(staging, ARCHIVE_FOLDER);
  try {
    const entryPoints = ['dist/bench/gpu/main.js', 'dist/bench/gpu/part-main.js'];
    const { metafile } = await bundle({ entryPoints, outdir: root, metafile: true });
    const binaries = [
      ['node', process.execPath],
      ...Object.values(LIBRARIES).map((path) => [path, join(libraries, 'lib', path.split('/')[1])]),
    ];
    const keptInPlace = [
      ...['package.json', 'index.js', 'dist/linux-x64/dawn.node'].map((file) => `node_modules/webgpu/${file}`),
      ...['torch_steps.py', 'torch_requests.py'].map((file) => `bench/baselines/${file}`),
    ];
    const copies = [
      ...binaries,
      ...keptInPlace.map((path) => [path, path]),
      ['licenses', join(libraries, 'licenses')],
      ['licenses/covey/LICENSE', 'LICENSE'],
      ['licenses/node/LICENSE', nodeLicense],
      ...listPackageLicenses(metafile),
    ];
    for (const [path, source] of copies) cpSync(source, join(root, path), { recursive: true, dereference: true });
    for (const [path, text] of Object.entries(TEXT_FILES))
      writeFileSync(join(root, path), text, { mode: path === 'run' ? 0o755 : 0o644 });
    execFileSync('strip', ['--strip-unneeded', ...binaries.map(([path]) => join(root, path))]);
    // With xz it would be smaller, but a bare machine is likelier to have gzip.
    mkdirSync(dirname(outfile), { recursive: true });
    execFileSync('tar', ['-czf', outfile, '--owner=0', '--group=0', '-C', staging, ARCHIVE_FOLDER]);
  } finally {
    rmSync(staging, { recursive: true });
  }
  const { size } = statSync(outfile);
  if (size > MAX_ARCHIVE_BYTES)
    throw new Error(`${outfile} has ${size} bytes, and should have under ${MAX_ARCHIVE_BYTES}.`);
  return size;
}
