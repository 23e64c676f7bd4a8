// Bundles the pages that the server serves, and the templates of those that are one file, into dist/pages.
import { createHash } from 'node:crypto';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { build } from 'esbuild';

const common = {
  bundle: true,
  minify: true,
  target: 'es2023',
  logLevel: 'warning',
  legalComments: 'eof',
  outdir: 'dist/pages',
};

/** The server serves ONNX Runtime from its own installation: see server/transport/static-files.ts. */
const installedRuntime = {
  name: 'installed runtime',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^onnxruntime-web\/wasm$/ }, () => ({
      path: './ort.wasm.bundle.min.mjs',
      external: true,
    })),
};

/** Each page is a folder of web/, with an index.html, a main script and a style.css. */
const SERVED_PAGES = ['join', 'dashboard'];
const SINGLE_FILE_PAGES = ['report', 'experiment'];

const entryPoints = (page) => ['main', 'style.css'].map((file) => ({ in: `./web/${page}/${file}`, out: page }));

const WORKERS = [
  { in: 'client/browser/worker.ts', out: 'worker' },
  { in: 'web/join/check-worker.ts', out: 'check-worker' },
];

/** The join page's service worker stores every script and style that the page can load, and ONNX Runtime. */
async function buildServiceWorker({ outputs }) {
  const paths = Object.keys(outputs).filter((path) => !basename(path).startsWith('dashboard.'));
  const digest = createHash('sha256');
  for (const path of [...paths, 'dist/pages/join.html']) digest.update(readFileSync(path));
  const assets = [...paths.map((path) => basename(path)), 'ort.wasm.bundle.min.mjs', 'ort-wasm-simd-threaded.wasm'];
  await build({
    ...common,
    entryPoints: ['web/join/service-worker.ts'],
    define: {
      BUILD_DIGEST: JSON.stringify(digest.digest('hex').slice(0, 16)),
      CACHED_PATHS: JSON.stringify(['/join', ...assets.map((name) => `/assets/${name}`)]),
    },
  });
}

async function buildServedPages() {
  const { metafile } = await build({
    ...common,
    entryPoints: [...SERVED_PAGES.flatMap(entryPoints), ...WORKERS],
    format: 'esm',
    metafile: true,
    splitting: true,
    plugins: [installedRuntime],
  });
  for (const page of SERVED_PAGES) copyFileSync(`web/${page}/index.html`, `dist/pages/${page}.html`);
  await buildServiceWorker(metafile);
}

async function buildSingleFilePage(page) {
  const { outputFiles } = await build({ ...common, entryPoints: entryPoints(page), write: false });
  const output = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
  const html = readFileSync(`web/${page}/index.html`, 'utf8')
    .replace('<!-- style -->', () => `<style>${output('.css')}</style>`)
    .replace('<!-- script -->', () => `<script>${output('.js')}</script>`);
  writeFileSync(`dist/pages/${page}.html`, html);
}

export async function buildWeb() {
  await buildServedPages();
  await Promise.all(SINGLE_FILE_PAGES.map(buildSingleFilePage));
}
